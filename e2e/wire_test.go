package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// serveHandler serves h on loopback until the test ends, and returns its URL.
func serveHandler(t *testing.T, h http.HandlerFunc) string {
	s := httptest.NewServer(h)
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	return s.URL
}

// request sends one request to any path, with header names and values in turn.
func (u *user) request(ctx context.Context, method, target string, body io.Reader, header ...string) answer {
	req, err := http.NewRequestWithContext(ctx, method, u.url+target, body)
	if err != nil {
		return answer{err: err}
	}
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	return u.roundTrip(req)
}

// A blocked write wakes only when over a megabyte has been read, which takes these
// clients longer than the timeout. It is 32 KiB/s at the default of 30 s, sped up.
func TestReaderThatMakesProgressIsNeverCut(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux, where the kernel tells how far a client has read")
	}
	const (
		size, stall = 16 << 20, 2 * time.Second
		rate        = 32 << 10 * 30 / 2
		slowFor     = 3 * stall
	)
	body := make([]byte, size)
	download := func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) }
	_, binary := newGate(t, serveHandler(t, download), "", "PROTOCOL=generic", "STALL_TIMEOUT="+stall.String())
	gate, err := middleware.New(middleware.Options{Protocol: protocol.Generic(), StallTimeout: stall})
	must(t, err)
	library := httptest.NewUnstartedServer(gate.Handler(http.HandlerFunc(download)))
	library.Config.Protocols = cleartext(true, true)
	library.Start()
	defer library.Close()
	defer func() { must(t, gate.Drain(patience(t))) }()

	// read takes the body at rate for a time, and then at once.
	read := func(url string, major int, rate int) error {
		client := &http.Client{Transport: &http.Transport{Protocols: cleartext(major == 1, major == 2)}}
		defer client.CloseIdleConnections()
		resp, err := client.Get(url)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		var got int64
		for start := time.Now(); time.Since(start) < slowFor && err == nil; time.Sleep(20 * time.Millisecond) {
			var n int64
			n, err = io.CopyN(io.Discard, resp.Body, int64(time.Since(start).Seconds()*float64(rate))-got)
			got += n
		}
		if n, err := io.Copy(io.Discard, resp.Body); err != nil || got+n != size {
			return fmt.Errorf("cut after %d bytes: %w", got+n, err)
		}
		return nil
	}
	var readers sync.WaitGroup
	for name, url := range map[string]string{"binary": binary.URL, "library": library.URL} {
		for _, major := range []int{1, 2} {
			for i := range 11 {
				readers.Go(func() {
					stopped := i == 0
					err := read(fmt.Sprint(url, "/", major, "/", i), major, map[bool]int{false: rate}[stopped])
					if (err != nil) != stopped {
						t.Errorf("%s, HTTP/%d, reader has stopped: %v: got error %v", name, major, stopped, err)
					}
				})
			}
		}
	}
	readers.Wait()
}

func cleartext(http1, http2 bool) *http.Protocols {
	p := new(http.Protocols)
	p.SetHTTP1(http1)
	p.SetUnencryptedHTTP2(http2)
	return p
}

func TestAdminAnswersAndAllAreServedWhenFilesAreShort(t *testing.T) {
	const clients = 600
	var parked atomic.Int32
	release := make(chan struct{})
	upstream := serveHandler(t, func(_ http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/poll") {
			parked.Add(1)
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
	})
	limited := exec.Command(gatetest.Program(t, "sh", "any POSIX shell"), "-c", `ulimit -n 1024 && exec "$0"`, gatetest.Binary(t))
	gate, err := gatetest.Start(t.Context(), limited, "UPSTREAM_URL="+upstream, "PROTOCOL=generic", "INITIAL_LIMIT=1000", "INITIAL_LIMIT_MIN=1000")
	must(t, err)
	defer gate.Kill()

	u := newUser(t, gate.URL, "")
	answers := u.rush(clients, func(i int) (a answer) {
		for ctx := patience(t); a.status != http.StatusOK && ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			a = u.request(ctx, http.MethodGet, fmt.Sprint("/poll", i), nil)
		}
		return a
	})
	gatetest.Eventually(t, func() error {
		if connections := metric(t, gate, "gatekeeper_connections"); connections+int(parked.Load()) < 760 {
			return fmt.Errorf("only %d clients and %d polls take descriptors", connections, parked.Load())
		}
		return nil
	})
	for range 20 {
		_, err := gate.Admin(t.Context(), http.MethodGet, "/healthz", "")
		must(t, err)
	}
	close(release)
	expectStatus(t, "in the end", http.StatusOK, answers()...)
	if strings.Contains(gate.Log(), "Accept error") {
		t.Errorf("the gate met the system's limit:\n%s", gate.Log())
	}
}

// nginx speaks HTTP/1.0 to its upstream unless it is told otherwise.
func TestNginxKeepsNoFragment(t *testing.T) {
	var requests atomic.Int32
	half := strings.Repeat("x", 64<<10)
	_, gate := newGate(t, serveHandler(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "public, max-age=60")
		_, _ = io.WriteString(w, half)
		w.(http.Flusher).Flush()
		if r.Method == http.MethodGet && r.URL.Path == "/log" && requests.Add(1) == 1 {
			panic(http.ErrAbortHandler)
		}
		_, _ = io.WriteString(w, half)
	}), "", "PROTOCOL=generic")
	u := cachingNginx(t, gate.URL)

	if a := u.request(t.Context(), http.MethodGet, "/log", nil); a.status == http.StatusOK {
		t.Errorf("a cut body came as a whole 200 of %d bytes", len(a.body))
	}
	for range 2 {
		expect(t, "length afterwards", len(u.request(t.Context(), http.MethodGet, "/log", nil).body), 2*len(half))
	}
	expect(t, "requests upstream, with the whole body cached", requests.Load(), 2)
}
