package proxy

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/middleware"
)

// resume has clients of so many shapes come to a new gate, and returns how long the last took.
func resume(t *testing.T, via path, roundTrip time.Duration, shapes int) (took time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) })
		var network sim.Network
		server := serveOn(t, &network, "", roundTrip, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Electric-Handle", "h")
		})
		gate, err := middleware.New(middleware.Options{})
		if err != nil {
			t.Fatal(err)
		}
		h := gate.Handler(via.to(t, server.URL, func(o *Options) { o.Dial = network.Dial }))

		start := time.Now()
		var clients sync.WaitGroup
		for i := range shapes {
			clients.Go(func() {
				w := httptest.NewRecorder()
				h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, fmt.Sprint("/v1/shape?table=t&offset=0_0&handle=h&where=", i), nil))
				equal(t, "status", w.Code, http.StatusOK)
			})
		}
		clients.Wait()
		took = time.Since(start)
	})
	return took
}

func TestRoundsOfChecksDoNotEachWaitForConnections(t *testing.T) {
	const roundTrip = 250 * time.Millisecond
	ahead, onDemand := resume(t, paths["direct"], roundTrip, 2000), resume(t, paths["general"], roundTrip, 2000)
	if ahead > onDemand-roundTrip {
		t.Errorf("got %v, want a round trip less than the %v of connecting on demand", ahead, onDemand)
	}
}

// withSpare returns a proxy that has made one connection ahead.
func withSpare(t *testing.T, upstream string, edits ...func(*Options)) *Proxy {
	p, _ := paths["direct"].to(t, upstream, edits...).(*Proxy)
	s := p.newSpare()
	if <-s.done; s.err != nil {
		t.Fatal(s.err)
	}
	p.spares.put(s, s.began)
	return p
}

func TestASpareIsUsedThoughSessionTicketsHaveComeOnIt(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.RemoteAddr)
	}))
	defer server.Close()
	transport, _ := server.Client().Transport.(*http.Transport)
	p := withSpare(t, server.URL, func(o *Options) { o.TLS = transport.TLSClientConfig })
	spare := p.spares.idle[0].conn.link.LocalAddr().String()
	time.Sleep(50 * time.Millisecond) // for the tickets
	equal(t, "the connection", fetch(p), spare)
}

func TestWhatAServerSaysToAnIdleSpareIsNoAnswer(t *testing.T) {
	for _, crosses := range []bool{false, true} {
		timedOut := make(chan struct{})
		p := withSpare(t, script(t, func(p peer, n int) {
			if n > 0 || crosses {
				p.head()
			}
			if n > 0 {
				p.say(ok)
				return
			}
			p.say("HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n")
			close(timedOut)
		}))
		if !crosses {
			<-timedOut
		}
		equal(t, "answer", fetch(p), "ok")
	}
}

func TestARequestWaitsForASpareRatherThanBehindIt(t *testing.T) {
	var (
		dials   atomic.Int32
		proceed = make(chan struct{})
	)
	p, _ := paths["direct"].to(t, answering(t, ok), func(o *Options) {
		o.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
			dials.Add(1)
			<-proceed
			return new(net.Dialer).DialContext(ctx, network, addr)
		}
	}).(*Proxy)
	s := p.newSpare()
	p.spares.put(s, s.began)
	time.AfterFunc(20*time.Millisecond, func() { close(proceed) })
	equal(t, "answer", fetch(p), "ok")
	equal(t, "connections", dials.Load(), 1)
}
