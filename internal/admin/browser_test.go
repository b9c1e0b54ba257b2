package admin

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

// A tab is a page in a Chromium of its own. Every name under .example leads to
// loopback in it, and no other name leads anywhere.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, url string) *tab {
	t.Helper()
	allocator, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(gatetest.Program(t, "chromium", "Debian's chromium package has it")),
		chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP *.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.WSURLReadTimeout(gatetest.Patience),
	)...)
	ctx, cancel := chromedp.NewContext(allocator)

	// A script's error, or anything that the security policy blocks, such as a
	// request to another origin, fails the test.
	var watcher sync.WaitGroup
	console := chromedp.Console(ctx)
	watcher.Go(func() {
		for m, err := range console {
			if err == nil && (m.IsException() || m.Source == "security") {
				t.Errorf("the page reports: %s", m)
			}
		}
	})
	t.Cleanup(func() {
		cancel()
		stop()
		watcher.Wait()
	})

	b := &tab{t, ctx}
	b.do(chromedp.EmulateViewport(1280, 900), chromedp.Navigate(url))
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, gatetest.Patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func (b *tab) click(selector string) {
	b.t.Helper()
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

// clickNth sends a click that is the nth of a quick series.
func (b *tab) clickNth(selector string, n int) {
	b.t.Helper()
	b.eval(fmt.Sprintf(`document.querySelector(%q).dispatchEvent(new MouseEvent("click", {detail: %d}))`, selector, n))
}

// fill types over what a field holds.
func (b *tab) fill(selector, text string) {
	b.t.Helper()
	b.do(chromedp.WaitVisible(chromedp.CSS(selector)))
	b.eval(fmt.Sprintf("document.querySelector(%q).value = ''", selector))
	b.do(chromedp.SendKeys(chromedp.CSS(selector), text))
}

// eval returns an expression's value as text.
func (b *tab) eval(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("Promise.resolve("+expression+").then(String)", chromedp.EvalAwaitPromise))
	if err != nil {
		b.t.Fatalf("%s: %v", expression, err)
	}
	return value
}

// see waits until an element is visible, and shows text.
func (b *tab) see(selector, text string) {
	b.t.Helper()
	gatetest.Eventually(b.t, func() error {
		got := b.eval(fmt.Sprintf("[...document.querySelectorAll(%q)].filter((e) => e.checkVisibility()).map((e) => e.innerText)", selector))
		if !strings.Contains(got, text) {
			return fmt.Errorf("%s shows %q, want %q", selector, got, text)
		}
		return nil
	})
}

// faintText lists the text whose contrast is below the 4.5 to 1 of WCAG AA. It
// lets a canvas blend the colours, in whatever notation they are.
const faintText = `(() => {
	const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
	const paint = (colour, alpha) => {
		Object.assign(pen, { fillStyle: colour, globalAlpha: alpha }).fillRect(0, 0, 1, 1);
		const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((c) => ((c / 255 + 0.055) / 1.055) ** 2.4);
		return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
	};
	const ancestry = (e) => (e ? [...ancestry(e.parentElement), getComputedStyle(e)] : []);
	return [...document.querySelectorAll("body *:not([aria-disabled=true])")].filter((e) => {
		if (!e.checkVisibility() || ![...e.childNodes].some((n) => n.nodeType === Node.TEXT_NODE && n.data.trim())) return false;
		const styles = ancestry(e);
		const back = styles.map((s) => paint(s.backgroundColor, 1)).at(-1);
		const front = paint(styles.at(-1).color, styles.reduce((alpha, s) => alpha * s.opacity, 1));
		return Math.max(back / front, front / back) < 4.5;
	}).map((e) => e.textContent);
})()`

func (b *tab) prefer(scheme string) {
	b.t.Helper()
	params := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}}
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, params); err != nil {
		b.t.Fatal(err)
	}
}

// capture saves a picture of the page in the directory that
// GATEKEEPER_TEST_SCREENSHOTS names, if it is set.
func (b *tab) capture(name string) {
	b.t.Helper()
	dir := os.Getenv("GATEKEEPER_TEST_SCREENSHOTS")
	if dir == "" {
		return
	}
	png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, name+".png"), png, 0o644)
	}
	if err != nil {
		b.t.Fatal(err)
	}
}
