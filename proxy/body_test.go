package proxy

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// A watchedBody counts what is done to it.
type watchedBody struct{ calls atomic.Int32 }

func (b *watchedBody) Read([]byte) (int, error) { b.calls.Add(1); return 0, io.EOF }
func (b *watchedBody) Close() error             { b.calls.Add(1); return nil }

func TestFailedDialLeavesTheBodyUnreadAndOpen(t *testing.T) {
	gone := httptest.NewServer(nil)
	gone.Close()
	h := paths["direct"].to(t, gone.URL)
	for _, length := range []int64{2, 1 << 20, -1} {
		var body watchedBody
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", &body)
		r.ContentLength = length
		r.Header.Set("Origin", "https://app.example")
		h.ServeHTTP(w, r)
		equal(t, "calls of the body", body.calls.Load(), 0)
		equal(t, "status", w.Code, http.StatusBadGateway)
		equal(t, "origin allowed", w.Header().Get("Access-Control-Allow-Origin"), "https://app.example")
		equal(t, "has Retry-After", w.Header().Get("Retry-After") != "", true)
	}
}

// A trickle gives a byte after each pause.
type trickle struct {
	left  int
	pause time.Duration
}

func (b *trickle) Read(p []byte) (int, error) {
	if b.left == 0 {
		return 0, io.EOF
	}
	time.Sleep(b.pause)
	b.left--
	return copy(p, "x"), nil
}

func TestSlowBodyOutlastsEveryTimeout(t *testing.T) {
	for _, length := range []int64{10, -1} {
		synctest.Test(t, func(t *testing.T) {
			t.Cleanup(func() { time.Sleep(time.Minute) })
			var network sim.Network
			l, _ := network.Listen("127.0.0.1:0", 0)
			server := http.Server{ReadHeaderTimeout: 5 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				n, _ := io.Copy(io.Discard, r.Body)
				time.Sleep(100 * time.Second)
				fmt.Fprint(w, n)
			})}
			go func() { _ = server.Serve(l) }()
			defer server.Close()

			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", &trickle{10, 200 * time.Second})
			r.ContentLength = length
			paths["direct"].to(t, "http://"+l.Addr().String(), func(o *Options) { o.Dial = network.Dial }).ServeHTTP(w, r)
			equal(t, "answer", w.Body.String(), "10")
		})
	}
}

func TestUpstreamThatTakesNoBodyTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer far.Close()
		h := paths["direct"].to(t, "http://frozen", func(o *Options) {
			o.Dial = func(context.Context, string, string) (net.Conn, error) { return near, nil }
		})
		w, start := httptest.NewRecorder(), time.Now()
		h.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(strings.Repeat("x", 1<<20))))
		equal(t, "status", w.Code, http.StatusGatewayTimeout)
		equal(t, "time", time.Since(start).Round(time.Second), 120*time.Second)
	})
}

func TestAnswerDoesNotWaitForTheEndOfTheBody(t *testing.T) {
	const opening = "POST / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n"
	t.Run("a rejection", func(t *testing.T) {
		client := connect(t, listen(t, paths["direct"].to(t, script(t, func(p peer, _ int) {
			p.head()
			p.say("HTTP/1.1 404 No\r\nContent-Length: 2\r\n\r\nno")
			_, _ = io.Copy(io.Discard, p)
		}))))
		client.say(opening)
		_, body, _ := client.response(t)
		equal(t, "body", body, "no")
	})
	t.Run("a conversation", func(t *testing.T) {
		upstream := listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).EnableFullDuplex()
			for b := make([]byte, 1); ; flush(w) {
				if _, err := io.ReadFull(r.Body, b); err != nil {
					return
				}
				_, _ = w.Write(b)
			}
		}))
		client := connect(t, listen(t, paths["direct"].to(t, upstream.URL)))
		client.say(opening)
		resp, err := http.ReadResponse(client.in, nil)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		client.say("1\r\nb\r\n0\r\n\r\n")
		echo, _ := io.ReadAll(resp.Body)
		equal(t, "echo", string(echo), "ab")
	})
}
