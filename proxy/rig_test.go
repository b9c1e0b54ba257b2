package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"
)

// A path is one of the two ways through the proxy.
type path func(p *Proxy) http.Handler

var paths = map[string]path{
	"direct": func(p *Proxy) http.Handler { return p },
	"general": func(p *Proxy) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if path, err := p.upstreamPath(r); err == nil {
				p.serveGeneral(w, r, path)
			} else {
				p.ServeHTTP(w, r)
			}
		})
	},
}

func onBothPaths(t *testing.T, test func(t *testing.T, via path)) {
	for name, via := range paths {
		t.Run(name, func(t *testing.T) { test(t, via) })
	}
}

// to returns the handler of a proxy to upstream.
func (via path) to(tb testing.TB, upstream string, edits ...func(*Options)) http.Handler {
	u, err := url.Parse(upstream)
	if err != nil {
		tb.Fatal(err)
	}
	opts := Options{Upstream: u}
	for _, edit := range edits {
		edit(&opts)
	}
	p, err := New(opts)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(p.Close)
	return via(p)
}

func listen(tb testing.TB, h http.Handler) *httptest.Server {
	s := httptest.NewServer(h)
	tb.Cleanup(s.Close)
	return s
}

// A peer is one end of a connection, spoken to in raw text.
type peer struct {
	net.Conn
	in *bufio.Reader
}

func (p peer) say(text string) { fmt.Fprint(p, text) }

// head reads the head of a message, and returns "" if there is none.
func (p peer) head() string {
	var head strings.Builder
	for {
		line, err := p.in.ReadString('\n')
		if err != nil || line == "\r\n" {
			return head.String()
		}
		head.WriteString(line)
	}
}

// response reads a response, and as much of its body as comes.
func (p peer) response(tb testing.TB) (resp *http.Response, body string, err error) {
	tb.Helper()
	if resp, err = http.ReadResponse(p.in, nil); err != nil {
		tb.Fatal(err)
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return resp, string(text), err
}

func connect(tb testing.TB, s *httptest.Server) peer {
	conn, err := net.Dial("tcp", s.Listener.Addr().String())
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return peer{conn, bufio.NewReader(conn)}
}

// get sends a GET with extra header lines on a new connection.
func get(tb testing.TB, s *httptest.Server, target string, lines ...string) peer {
	client := connect(tb, s)
	client.say(strings.Join(append([]string{"GET " + target + " HTTP/1.1", "Host: front"}, lines...), "\r\n") + "\r\n\r\n")
	return client
}

// script starts an upstream that runs serve on each connection, with its number from
// 0, and then closes it. It returns the upstream's URL.
func script(tb testing.TB, serve func(p peer, n int)) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	var wg sync.WaitGroup
	wg.Go(func() {
		for n := 0; ; n++ {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			wg.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(tb.Context(), func() { conn.Close() })()
				serve(peer{conn, bufio.NewReader(conn)}, n)
			})
		}
	})
	tb.Cleanup(func() { l.Close(); wg.Wait() })
	return "http://" + l.Addr().String()
}

// answering starts an upstream that answers one request a connection with text.
func answering(tb testing.TB, text string) string {
	return script(tb, func(p peer, _ int) { p.head(); p.say(text) })
}

const ok = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

func equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Errorf("%s = %#v, want %#v", what, got, want)
	}
}
