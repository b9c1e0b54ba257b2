package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/gatekeeper/gatekeeper/internal/fleet"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
	"github.com/gatekeeper/gatekeeper/internal/warm"
	"github.com/gatekeeper/gatekeeper/middleware"
)

func TestRedeployInTheDemoShowsAsItHappens(t *testing.T) {
	for name, token := range map[string]string{"without a token": "", "with a token": "open-sesame-0123456789"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			gatetest.Program(t, "chromium", "Debian's chromium package has it")
			demo, err := gatetest.Start(t.Context(), exec.Command(gatetest.Binary(t), "demo", "--live", "--clients=500"), "ADMIN_TOKEN="+token)
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(demo.Kill)

			b := openTab(t, demo.AdminURL)
			if token != "" {
				b.fill("#token", "a guess\n")
				b.see("#login-error", "not this gate's token")
				if got := b.eval(`document.querySelector("#dashboard").checkVisibility()`); got != "false" {
					t.Error("the dashboard shows before the token is given")
				}
				b.capture("login")
				b.fill("#token", token+"\n")
			}
			gatetest.Eventually(t, func() error {
				if status, err := demo.Status(t.Context()); status.Shapes < 300 {
					return errors.Join(err, fmt.Errorf("the demo has %d shapes", status.Shapes))
				}
				return nil
			})
			b.see("#headline", "All clear")
			b.see("#sharing", "Requests saved")

			b.click("#redeploy")
			b.see("#headline", "Recovering from an upstream restart")
			b.see("#recovery", " left")
			b.capture("recovery")
			b.see("#events", "Epoch 1")
			b.see("#headline", "All clear")
			b.see("#events li:first-child", "Backlog cleared")

			b.click("#limits")
			b.fill("[name=initial]", "0\n")
			b.see("#dialog-error", "“Initial” is 0")
			b.fill("[name=initial]", "50\n")
			b.see("#initial-limit", "50")
			b.see("#events", "Limits: initial 300 → 50")

			b.click("#switch")
			b.see("#switch-facts", "Warmed")

			demo.Kill()
			b.see("#headline", "The gate does not answer")
			if got := b.eval(faintText); got != "" {
				t.Errorf("stale text is too faint: %s", got)
			}
		})
	}
}

const markup = "<script>window.ran=1</script><img src=x>"

// busyRig has something in every panel, and markup wherever a client names it.
func busyRig(t *testing.T, run *atomic.Pointer[warm.Run]) (*rig, *httptest.Server) {
	t.Helper()
	policy := newPolicy(t, 1)
	failCreation(policy, "id:"+markup, markup)
	r := newRig(t, middleware.Options{}, Options{Shards: []Shard{{
		Quarantine: policy,
		Warm: func(context.Context) (warm.Status, error) {
			return warm.Status{Mode: "auto", Shapes: 1600, Pending: 398, Run: run.Load()}, nil
		},
		Fleet: func() fleet.Status {
			return fleet.Status{Name: "sync", Since: time.Now().Add(-time.Minute), Initial: 300, Subset: 64, Replicas: []fleet.Replica{
				{ID: "gatekeeper-7d9f8b6c5-x2x4k-a1b2", Self: true, Shares: fleet.Shares{Initial: fleet.Share{Held: 280, Demand: 300}}},
				{ID: "gatekeeper-7d9f8b6c5-p9q8r-c3d4", Lost: true},
			}}
		},
	}}})
	r.subscribe("table=" + url.QueryEscape(markup))
	r.subscribe("takes=0s&status=404&table=stuck.project_documents_archive_of_" + url.QueryEscape(markup))
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	return r, server
}

func TestDashboard(t *testing.T) {
	t.Parallel()
	var run atomic.Pointer[warm.Run]
	run.Store(&warm.Run{ID: 3, Target: "http://green:3000", Started: time.Now(), Active: true, Warmed: 1200, Failed: 2, Pending: 398})
	r, server := busyRig(t, &run)
	gatetest.Eventually(t, func() error {
		if n := len(r.shards[0].monitor.History(0)); n < 3 {
			return fmt.Errorf("the history has %d samples", n)
		}
		return nil
	})
	b := openTab(t, server.URL)

	t.Log("history is there when the page opens")
	b.see("#hero", "The fleet has had no database")
	if path := b.eval(`document.querySelector("g[data-tone=initial] .trace").getAttribute("d")`); strings.Count(path, "L") < 2 {
		t.Errorf("the first chart draws %q, want 3 samples or more", path)
	}

	plot, err := chromedp.Run(b.ctx, chromedp.Dimensions(chromedp.CSS(".plot")))
	if err != nil {
		t.Fatal(err)
	}
	b.do(chromedp.MouseEvent(chromedp.MouseMoved, plot.Content[0]+10, plot.Content[1]+10))
	b.see("#cursor", "at ")

	t.Log("every panel is filled, and names stay text")
	for _, panel := range []string{"#permits", "#tables", "#waiting", "#failures", "#quarantined"} {
		b.see(panel, markup)
	}
	b.see("#warm", "1,200 of 1,600")
	b.see("#fleet", "280\nwants 300")
	b.see("#fleet", "conservative share")
	if got := b.eval(`[window.ran, document.querySelectorAll("main script, main img").length]`); got != ",0" {
		t.Errorf("a name became markup: %s", got)
	}

	t.Log("it follows the theme, and fits a phone")
	backgrounds := make(map[string]bool)
	for _, scheme := range []string{"dark", "light"} {
		b.prefer(scheme)
		backgrounds[b.eval("getComputedStyle(document.documentElement).backgroundColor")] = true
		for _, width := range []int64{320, 390, 820, 1280} {
			b.do(chromedp.EmulateViewport(width, 900))
			b.capture(fmt.Sprint(scheme, "-", width))
			if got := b.eval(`[...document.querySelectorAll("html, .card, .scrolls, .name")].filter((e) => e.scrollWidth > e.clientWidth).length`); got != "0" {
				t.Errorf("at %d pixels, %s boxes or names overflow", width, got)
			}
		}
		if got := b.eval(faintText); got != "" {
			t.Errorf("in the %s theme this is too faint: %s", scheme, got)
		}
	}
	if len(backgrounds) != 2 {
		t.Errorf("light and dark share the background %v", backgrounds)
	}

	t.Log("a chart says which of its figures are totals")
	b.do(chromedp.MouseEvent(chromedp.MouseMoved, 0, 0))
	r.subscribe("table=todos&takes=0s")
	b.see("#answers .legend", "In all, over ")
	b.see("#answers .scale", "/s")

	t.Log("a warming run in which all failed says so, where and why")
	run.Store(&warm.Run{ID: 4, Target: "http://green:3000", Ended: time.Now(), Failed: 1600, Causes: []warm.Cause{{Text: "the upstream answered 500", Shapes: 1600}}})
	for _, text := range []string{"Run 4\nFailed", "http://green:3000", "1,600 shapes: the upstream answered 500"} {
		b.see("#warm", text)
	}

	t.Log("its buttons steer the gate")
	b.click("#quarantined button")
	b.see("#quarantine", "No client is in quarantine")
	b.click("#quarantine-edit")
	b.capture("dialog")
	b.fill("[name=burst]", "0\n")
	b.see("#quarantine-note", "off")
	for _, step := range []struct{ button, selector, text string }{
		{"#permits button", ".empty", "No permit is held"},
		{"#epoch", "#events", "started by an operator"},
		{"#pause", "#headline", "Paused"},
	} {
		b.click(step.button)
		b.click("#dialog-confirm")
		b.see(step.selector, step.text)
	}
	b.see("[role=status]", "Paused")
	b.see("#refusals .legend", "draining0")
	b.click("#pause")
	b.see("#events", "Resumed")
}

func TestOtherPagesInTheBrowserGetNothing(t *testing.T) {
	t.Parallel()
	r, server := busyRig(t, new(atomic.Pointer[warm.Run]))
	foreign := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<p>hello") }))
	t.Cleanup(foreign.Close)

	b := openTab(t, foreign.URL)
	b.eval(fmt.Sprintf(`fetch("%s/api/pause", {method: "POST", mode: "no-cors"}).catch(() => {})`, server.URL))
	if r.gate.Status().Paused {
		t.Error("a foreign page paused the gate")
	}

	b.do(chromedp.Navigate(strings.Replace(server.URL, "127.0.0.1", "rebound.example", 1) + "/api/status"))
	b.see("body", "foreign_host")
}
