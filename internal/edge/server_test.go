package edge

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	maxRefused = 128
	short      = 200 * time.Millisecond // a limit that a test means to hit
	patience   = 20 * time.Second       // how long a test waits for what must happen
)

// start serves handler with limits that no test hits, but for those that tune sets.
func start(t testing.TB, handler http.HandlerFunc, tune func(*Options)) *Server {
	t.Helper()
	opts := Options{
		Addr: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler),
		MaxConnections: 100, MaxRefused: maxRefused, MaxHeaderSize: 8 << 10, MaxBodySize: 1 << 20,
		HeaderTimeout: time.Hour, IdleTimeout: time.Hour, StallTimeout: time.Hour, BodyTimeout: time.Hour,
	}
	tune(&opts)
	s, err := Listen(opts)
	if err != nil {
		t.Fatal(err)
	}
	served := make(chan error)
	go func() { served <- s.Serve(handler) }()
	t.Cleanup(func() {
		s.Close()
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	return s
}

func hello(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }

// A wire is one of the ways in which a client can talk to the server.
type wire struct {
	name   string
	secure bool
	major  int
}

func onEveryWire(t *testing.T, test func(t *testing.T, over wire)) {
	t.Parallel()
	var all sync.WaitGroup // not t.Parallel: these mostly sleep, and need no core each
	for _, w := range []wire{{"http1", false, 1}, {"h2c", false, 2}, {"https1", true, 1}, {"h2", true, 2}} {
		all.Go(func() { t.Run(w.name, func(t *testing.T) { test(t, w) }) })
	}
	all.Wait()
}

// serve starts a server, and returns a client that talks to it over w.
func (w wire) serve(t *testing.T, handler http.HandlerFunc, tune func(*Options)) (*Server, *http.Client) {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP1(w.major == 1)
	transport.Protocols.SetHTTP2(w.major == 2 && w.secure)
	transport.Protocols.SetUnencryptedHTTP2(w.major == 2 && !w.secure)
	t.Cleanup(transport.CloseIdleConnections)
	checked := func(rw http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor != w.major {
			t.Errorf("the request came by %s, want HTTP/%d", r.Proto, w.major)
		}
		handler(rw, r)
	}
	s := start(t, checked, func(opts *Options) {
		if w.secure {
			files := newPair(t)
			transport.TLSClientConfig = &tls.Config{RootCAs: files.issue(t, "gate")}
			opts.Certificate = files.load(t, opts.Logger)
		}
		tune(opts)
	})
	return s, &http.Client{Transport: transport, Timeout: patience}
}

// answer reads a response to its end, and returns "STATUS BODY".
func answer(resp *http.Response, err error) string {
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%d %s", resp.StatusCode, body)
}

func expect(t *testing.T, got, wantPrefix string) {
	t.Helper()
	if !strings.HasPrefix(got, wantPrefix) {
		t.Fatalf("got %q, want %q", got, wantPrefix)
	}
}

// dial opens a connection and sends text on it.
func dial(t *testing.T, s *Server, text string) net.Conn {
	t.Helper()
	c, err := net.Dial("tcp", s.Addr())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	_ = c.SetDeadline(time.Now().Add(patience))
	if _, err := io.WriteString(c, text); err != nil {
		t.Fatal(err)
	}
	return c
}

func readAnswer(c net.Conn) string { return answer(http.ReadResponse(bufio.NewReader(c), nil)) }

func awaitConnections(t *testing.T, s *Server, want int64) {
	t.Helper()
	for deadline := time.Now().Add(patience); s.Connections() != want; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d connections are open, want %d", s.Connections(), want)
		}
	}
}

const get = "GET / HTTP/1.1\r\nHost: gate\r\n\r\n"

func TestSilenceOutlastsEveryTimeout(t *testing.T) {
	const timeout = 700 * time.Millisecond // a handshake has to fit into it
	onEveryWire(t, func(t *testing.T, over wire) {
		s, client := over.serve(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			_, _ = r.Body.Read(make([]byte, 1)) // as a transport does, to be sure of the end
			for _, event := range []string{"one ", "two"} {
				select {
				case <-time.After(2 * timeout):
				case <-r.Context().Done():
					return
				}
				_, _ = io.WriteString(w, event)
				_ = http.NewResponseController(w).Flush()
			}
		}, func(o *Options) {
			o.HeaderTimeout, o.IdleTimeout, o.StallTimeout, o.BodyTimeout = timeout, timeout, timeout, timeout
		})
		posted := make(chan string, 1)
		go func() { posted <- answer(client.Post(s.URL(), "text/plain", strings.NewReader("body"))) }()
		expect(t, answer(client.Get(s.URL())), "200 one two")
		expect(t, <-posted, "200 one two")
	})
}

func TestHandlersKeepControlOfTheResponse(t *testing.T) {
	onEveryWire(t, func(t *testing.T, over wire) {
		s, client := over.serve(t, func(w http.ResponseWriter, _ *http.Request) {
			rc := http.NewResponseController(w)
			fmt.Fprint(w, rc.EnableFullDuplex(), rc.SetWriteDeadline(time.Now().Add(time.Hour)), rc.Flush())
			w.Header().Set(http.TrailerPrefix+"Sum", "7")
		}, func(*Options) {})
		resp, err := client.Post(s.URL(), "text/plain", strings.NewReader("body"))
		expect(t, answer(resp, err), "200 <nil> <nil> <nil>")
		expect(t, resp.Trailer.Get("Sum"), "7")
	})
}

func TestHijackedConnectionLivesOnAndIsCounted(t *testing.T) {
	t.Parallel()
	s := start(t, func(w http.ResponseWriter, _ *http.Request) {
		c, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer c.Close()
		_, _ = io.Copy(c, buffered)
	}, func(o *Options) { o.IdleTimeout, o.StallTimeout, o.BodyTimeout = short, short, short })
	c := dial(t, s, get)
	time.Sleep(3 * short)
	fmt.Fprintln(c, "echo")
	line, _ := bufio.NewReader(c).ReadString('\n')
	expect(t, line, "echo")
	awaitConnections(t, s, 1)
	c.Close()
	awaitConnections(t, s, 0)
}

func TestLargeHeadersGet431(t *testing.T) {
	t.Parallel()
	s := start(t, hello, func(*Options) {})
	request := func(size int) string {
		return "GET / HTTP/1.1\r\nHost: gate\r\nCookie: " + strings.Repeat("x", size) + "\r\n\r\n"
	}
	expect(t, readAnswer(dial(t, s, request(8000))), "200 hello")
	expect(t, readAnswer(dial(t, s, request(16000))), "431")
}

func TestQuietConnectionsAreClosed(t *testing.T) {
	t.Parallel()
	const h2Preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00"
	headers := func(o *Options) { o.HeaderTimeout = short }
	idle := func(o *Options) { o.IdleTimeout = short }
	for name, c := range map[string]struct {
		sent string
		tune func(*Options)
	}{
		"nothing sent":           {"", headers},
		"half of the headers":    {get[:20], headers},
		"half of a next request": {get + get[:20], headers},
		"idle":                   {get, idle},
		"idle HTTP/2":            {h2Preface, idle},
		"no handshake": {"", func(o *Options) {
			files := newPair(t)
			files.issue(t, "gate")
			o.HeaderTimeout, o.Certificate = short, files.load(t, o.Logger)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, hello, c.tune)
			if _, err := io.ReadAll(dial(t, s, c.sent)); err != nil {
				t.Fatalf("the server did not close the connection: %v", err)
			}
			awaitConnections(t, s, 0)
		})
	}
}

func TestOnlyFaultsOfOursAreLoggedAsErrors(t *testing.T) {
	t.Parallel()
	var log strings.Builder // read once the connections have closed
	files := newPair(t)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: files.issue(t, "gate")}}}
	s := start(t, func(http.ResponseWriter, *http.Request) { panic("boom") }, func(o *Options) {
		o.Logger = slog.New(slog.NewTextHandler(&log, nil))
		o.Certificate = files.load(t, o.Logger)
	})
	expect(t, readAnswer(dial(t, s, get)), "400") // not TLS
	if _, err := client.Get(s.URL()); err == nil {
		t.Fatal("a panic gave an answer")
	}
	awaitConnections(t, s, 0)
	if got := log.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, "level=ERROR") || !strings.Contains(got, "boom") {
		t.Errorf("got the log %q, want the panic alone", got)
	}
}

// BenchmarkRequest compares a keep-alive GET with one to a bare http.Server.
func BenchmarkRequest(b *testing.B) {
	run := func(b *testing.B, addr string) {
		c, err := net.Dial("tcp", addr)
		if err != nil {
			b.Fatal(err)
		}
		defer c.Close()
		request, response := []byte(get), make([]byte, 1024)
		b.ReportAllocs()
		for b.Loop() {
			_, _ = c.Write(request)
			if _, err := c.Read(response); err != nil {
				b.Fatal(err)
			}
		}
	}
	b.Run("bare", func(b *testing.B) {
		s := httptest.NewServer(http.HandlerFunc(hello))
		defer s.Close()
		run(b, s.Listener.Addr().String())
	})
	b.Run("edge", func(b *testing.B) { run(b, start(b, hello, func(*Options) {}).Addr()) })
}
