package middleware_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"
	chimiddleware "github.com/go-chi/chi/v5/middleware"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"

	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// These tests run on real sockets.

func listen(t *testing.T, h http.Handler) *httptest.Server {
	s := httptest.NewServer(h)
	t.Cleanup(s.Close)
	return s
}

func fetch(t *testing.T, s *httptest.Server, path string) (string, error) {
	resp, err := s.Client().Get(s.URL + path)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	t.Log(resp.Status, string(body))
	return string(body), err
}

// dial sends raw text, and returns the connection.
func dial(t *testing.T, s *httptest.Server, text string) (net.Conn, *bufio.Reader) {
	conn, err := net.Dial("tcp", s.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	fmt.Fprint(conn, text)
	return conn, bufio.NewReader(conn)
}

func (r *rig) awaitPermits(n int) {
	for deadline := time.Now().Add(time.Minute); len(r.Permits()) != n; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("%d permits are held, want %d", len(r.Permits()), n)
		}
	}
}

// probing is a host's own protocol, for an API whose HEAD is cheap.
type probing struct{ protocol.Protocol }

func (p probing) Identify(r *http.Request) protocol.Request {
	req := p.Protocol.Identify(r)
	req.Probe = true
	return req
}

func TestRoutersSurviveProbesAndReplays(t *testing.T) {
	routers := map[string]func(gate func(http.Handler) http.Handler, h http.HandlerFunc) http.Handler{
		"chi With": func(gate func(http.Handler) http.Handler, h http.HandlerFunc) http.Handler {
			r := chi.NewRouter()
			r.With(gate).Get("/docs/{id}", h)
			return r
		},
		"chi Use over a subrouter": func(gate func(http.Handler) http.Handler, h http.HandlerFunc) http.Handler {
			r := chi.NewRouter()
			r.Use(gate)
			r.Route("/docs", func(r chi.Router) { r.HandleFunc("/{id}", h) })
			return r
		},
		"around a ServeMux": func(gate func(http.Handler) http.Handler, h http.HandlerFunc) http.Handler {
			mux := http.NewServeMux()
			mux.Handle("GET /docs/{id}", h)
			return gate(mux)
		},
	}
	for name, route := range routers {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, middleware.Options{Protocol: probing{protocol.Generic("own")}})
			var gets atomic.Int32
			s := listen(t, route(r.Handler, func(w http.ResponseWriter, req *http.Request) {
				if req.URL.RawQuery == "own" && gets.Add(1) == 1 && middleware.Report(req.Context(), middleware.Cut) {
					return
				}
				fmt.Fprint(w, req.Pattern[len(req.Pattern)-5:], " ", req.PathValue("id"))
			}))
			body, _ := fetch(t, s, "/docs/7?own")
			equal(t, "body", body, "/{id} 7")
			equalList(t, "permits", r.classes(), "initial", "existing", "initial", "existing")
		})
	}
}

func TestProbeOfAnEndlessStreamEnds(t *testing.T) {
	r := newRig(t, middleware.Options{Protocol: probing{protocol.Generic("own")}})
	s := listen(t, r.Handler(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		w.(http.Flusher).Flush()
		<-req.Context().Done()
	})))
	_, in := dial(t, s, "GET /stream HTTP/1.1\r\nHost: x\r\n\r\n")
	line, _ := in.ReadString('\n')
	equal(t, "status line", line, "HTTP/1.1 200 OK\r\n")
	equalList(t, "permits", r.classes(), "initial", "existing")
}

func TestPanicInMidBodyAbortsTheResponseEvenUnderARecoverer(t *testing.T) {
	r := newRig(t, middleware.Options{})
	gate := r.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "half")
		w.(http.Flusher).Flush()
		panic("boom")
	}))
	s := listen(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		defer func() { equal(t, "panic", fmt.Sprint(recover()), "boom") }()
		gate.ServeHTTP(w, req)
	}))
	if body, err := fetch(t, s, "/v1/shape?table=t&offset=-1"); body != "half" || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("read %q, %v; want half and an unexpected EOF", body, err)
	}
}

func TestResponseControllerAndHijackWorkThroughTheChain(t *testing.T) {
	provider, _ := recordSpans(t)
	r := newRig(t, middleware.Options{})
	router := chi.NewRouter()
	router.Use(otelhttp.NewMiddleware("test", otelhttp.WithTracerProvider(provider)), chimiddleware.Recoverer, r.Handler)
	router.Get("/control", func(w http.ResponseWriter, req *http.Request) {
		rc := http.NewResponseController(w)
		permit, _ := middleware.PermitFrom(req.Context())
		fmt.Fprint(w, permit.Class, errors.Join(rc.EnableFullDuplex(), rc.SetWriteDeadline(time.Now().Add(time.Hour)), rc.Flush()))
	})
	router.Get("/echo", func(w http.ResponseWriter, _ *http.Request) {
		conn, rw, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		go func() { // outlives the handler
			defer conn.Close()
			_, _ = io.Copy(conn, rw)
		}()
	})
	s := listen(t, router)

	body, _ := fetch(t, s, "/control")
	equal(t, "body", body, "initial <nil>")
	conn, in := dial(t, s, "GET /echo HTTP/1.1\r\nHost: x\r\n\r\nping\n")
	line, _ := in.ReadString('\n')
	equal(t, "echo", line, "ping\n")
	r.awaitPermits(1)
	equal(t, "status of the permit", r.Permits()[0].Status, http.StatusSwitchingProtocols)
	conn.Close()
	r.awaitPermits(0)
}

func TestClientThatStopsReadingIsCut(t *testing.T) {
	r := newRig(t, middleware.Options{StallTimeout: 50 * time.Millisecond})
	failed := make(chan struct{})
	s := listen(t, r.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		defer close(failed)
		for part := make([]byte, 1<<20); ; {
			if _, err := w.Write(part); err != nil {
				return
			}
		}
	})))
	dial(t, s, "GET /v1/shape?table=t&offset=-1 HTTP/1.1\r\nHost: x\r\n\r\n")
	<-failed
	r.awaitPermits(0)
	equalList(t, "releases", r.reasons(), "error")
}

func TestRefusalComesWithoutAContinue(t *testing.T) {
	opts := fixed(1)
	opts.Limits.MaxWait = 0
	r := newRig(t, opts)
	r.Pause()
	_, in := dial(t, listen(t, r.handler), "POST /v1/shape?table=t HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n")
	line, _ := in.ReadString('\n')
	equal(t, "status line", line, "HTTP/1.1 503 Service Unavailable\r\n")
}

func TestInformationalStatusIsNotTheAnswer(t *testing.T) {
	r := newRig(t, middleware.Options{})
	s := listen(t, r.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		w.WriteHeader(http.StatusConflict)
	})))
	_, _ = fetch(t, s, "/v1/shape?table=t&offset=-1")
	r.awaitPermits(0)
	equal(t, "status", pluck(r, &r.released, func(p middleware.Release) int { return p.Status })[0], http.StatusConflict)
	equal(t, "shapes known", r.Status().Shapes, 0)
}

func TestAHijackedConnectionGivesItsPermitBack(t *testing.T) {
	ways := map[string]func(net.Conn){
		"its client stops reading": func(conn net.Conn) {
			for part, err := make([]byte, 1<<20), error(nil); err == nil; {
				_, err = conn.Write(part)
			}
		},
		"its handler aborts": func(net.Conn) { panic(http.ErrAbortHandler) },
	}
	for way, use := range ways {
		t.Run(way, func(t *testing.T) {
			r := newRig(t, middleware.Options{StallTimeout: 50 * time.Millisecond})
			hijacked := make(chan struct{})
			dial(t, listen(t, r.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				conn, _, err := http.NewResponseController(w).Hijack()
				if close(hijacked); err != nil {
					t.Error(err)
					return
				}
				use(conn)
			}))), "GET /v1/shape?table=t&offset=-1 HTTP/1.1\r\nHost: x\r\n\r\n")
			<-hijacked
			r.awaitPermits(0)
			equalList(t, "releases", r.reasons(), "error")
		})
	}
}
