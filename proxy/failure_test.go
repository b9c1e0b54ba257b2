package proxy

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// gated serves a proxy behind a gate that lets nobody wait, and asks no health, which
// would upset a script.
func gated(t *testing.T, via path, upstream string) (*httptest.Server, *middleware.Gate) {
	return gatedAsking(t, via, upstream, "off")
}

func gatedAsking(t *testing.T, via path, upstream, healthPath string) (*httptest.Server, *middleware.Gate) {
	gate, err := middleware.New(middleware.Options{HealthPath: healthPath, Limits: admission.Limits{Initial: 8}})
	if err != nil {
		t.Fatal(err)
	}
	front := listen(t, gate.Handler(via.to(t, upstream)))
	t.Cleanup(func() { equal(t, "drain", gate.Drain(context.Background()), nil) })
	return front, gate
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

// again sends another request on a client's connection, and returns status and body.
func again(t *testing.T, client peer, request string) (int, string) {
	t.Helper()
	client.say(request + " HTTP/1.1\r\nHost: x\r\nIdempotency-Key: 1\r\n\r\n")
	resp, body, _ := client.response(t)
	return resp.StatusCode, body
}

func TestUnannouncedCloseResendsAGetButNeverAPost(t *testing.T) {
	onBothPaths(t, func(t *testing.T, via path) {
		for method, want := range map[string]int{"GET": http.StatusOK, "POST": http.StatusBadGateway} {
			var seen atomic.Int32
			client := connect(t, listen(t, via.to(t, script(t, func(p peer, _ int) {
				p.head()
				seen.Add(1)
				p.say(ok)
				if p.head() != "" { // and then it hangs up
					seen.Add(1)
				}
			}))))
			again(t, client, method+" /")
			start := time.Now()
			status, _ := again(t, client, method+" /")
			if time.Since(start) < staleWithin { // on a busy machine it may pass for a cut
				equal(t, method+" status", status, want)
			}
			equal(t, method+" requests upstream", seen.Load(), map[int]int32{200: 3, 502: 2}[status])
		}
	})
}

func TestCutPollGoesBackThroughTheGate(t *testing.T) {
	onBothPaths(t, func(t *testing.T, via path) {
		lines := make(chan string, 9)
		front, _ := gated(t, via, script(t, func(p peer, n int) {
			for head := p.head(); head != ""; head = p.head() {
				lines <- regexp.MustCompile(`cache-buster=\w+&`).ReplaceAllString(strings.Fields(head)[1], "")
				if n == 0 && strings.Contains(head, "live") {
					time.Sleep(2 * staleWithin)
					return
				}
				p.say(ok)
			}
		}))
		const poll = "/s?table=t&offset=1_0&handle=h&live=true"
		client := connect(t, front)
		again(t, client, "GET /s?table=t&offset=-1")
		status, _ := again(t, client, "GET "+poll)
		equal(t, "status", status, http.StatusOK)
		for _, want := range []string{"/s?table=t&offset=-1", poll, "/s?table=t&offset=now&handle=h", poll} {
			equal(t, "request upstream", <-lines, want)
		}
	})
}

func TestGateResendsOnANewConnection(t *testing.T) {
	onBothPaths(t, func(t *testing.T, via path) {
		const idle = 3
		var (
			all    sync.WaitGroup
			reused atomic.Int32
		)
		all.Add(idle)
		front, _ := gated(t, via, script(t, func(p peer, n int) {
			if p.head(); n < idle {
				all.Done()
				all.Wait()
			}
			if p.say(ok); p.head() != "" { // and then it hangs up
				reused.Add(1)
			}
		}))
		clients := []peer{get(t, front, "/"), get(t, front, "/"), get(t, front, "/")}
		for _, client := range clients {
			_, _, _ = client.response(t)
		}
		status, _ := again(t, clients[0], "GET /")
		equal(t, "status", status, http.StatusOK)
		equal(t, "old connections tried", reused.Load(), 1)
	})
}

func TestPostsNeverMeetElectricsClose(t *testing.T) {
	var connections atomic.Int32
	client := connect(t, listen(t, paths["direct"].to(t, script(t, func(p peer, _ int) {
		connections.Add(1)
		for n := 0; p.head() != "" && n < 50; n++ {
			p.say(ok)
		}
	}))))
	for i := range 320 {
		if status, _ := again(t, client, "POST /"); status != http.StatusOK {
			t.Fatalf("request %d got %d", i, status)
		}
	}
	if n := connections.Load(); n > 100 {
		t.Errorf("%d connections for 320 requests: they are not reused", n)
	}
}

func TestBytesBeyondAResponseReachNoOtherRequest(t *testing.T) {
	const stray = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray"
	for _, late := range []bool{false, true} {
		answered, said := make(chan struct{}), make(chan struct{})
		client := connect(t, listen(t, paths["direct"].to(t, script(t, func(p peer, n int) {
			p.head()
			switch {
			case n > 0:
				p.say(ok)
				return
			case late:
				p.say(ok)
				<-answered
				p.say(stray)
			default:
				p.say(ok + stray)
			}
			close(said)
			p.head()
		}))))
		again(t, client, "GET /")
		close(answered)
		<-said
		_, body := again(t, client, "GET /")
		equal(t, "body", body, "ok")
	}
}

func TestTimeoutBoundsHeadersOnly(t *testing.T) {
	const timeout = 300 * time.Millisecond
	onBothPaths(t, func(t *testing.T, via path) {
		client := connect(t, listen(t, via.to(t, script(t, func(p peer, _ int) {
			if strings.Contains(p.head(), "stream") {
				p.say(ok[:len(ok)-1])
				time.Sleep(2 * timeout)
				p.say("k")
			}
			_, _ = io.Copy(io.Discard, p)
		}), func(o *Options) { o.ResponseTimeout = timeout })))
		status, _ := again(t, client, "GET /silent")
		equal(t, "status without headers", status, http.StatusGatewayTimeout)
		_, body := again(t, client, "GET /stream")
		equal(t, "slow body", body, "ok")
	})
}

func TestClientThatLeavesEndsItsPollUpstream(t *testing.T) {
	onBothPaths(t, func(t *testing.T, via path) {
		parked, ended := make(chan struct{}), make(chan struct{})
		front, gate := gated(t, via, script(t, func(p peer, _ int) {
			p.head()
			p.say(ok)
			p.head()
			close(parked)
			_, _ = io.Copy(io.Discard, p)
			close(ended)
		}))
		client := connect(t, front)
		again(t, client, "GET /s?table=t&offset=-1")
		client.say("GET /s?table=t&offset=1_0&handle=h&live=true HTTP/1.1\r\nHost: x\r\n\r\n")
		<-parked
		client.Close()
		<-ended
		eventually(t, "the permit is back", func() bool { return len(gate.Permits()) == 0 })
		equal(t, "shapes known", gate.Status().Shapes, 1)
	})
}

func TestPostWhileTheUpstreamIsDownLeavesTheConnectionSound(t *testing.T) {
	gone := httptest.NewServer(nil)
	gone.Close()
	front, gate := gatedAsking(t, paths["direct"], gone.URL, "/v1/health")
	client := connect(t, front)
	client.say("POST /s?table=t&secret=hunter2 HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\n{}")
	resp, body, _ := client.response(t)
	if resp.StatusCode != http.StatusServiceUnavailable || !strings.Contains(body, `"reason":"upstream"`) || strings.Contains(body, "hunter2") {
		t.Errorf("POST got %d %s, want a refusal for the upstream", resp.StatusCode, body)
	}
	status, _ := again(t, client, "GET /v1/health")
	equal(t, "status of the next request", status, http.StatusBadGateway)
	equal(t, "upstream", gate.Status().Upstream, protocol.Down)
}

func TestFaults(t *testing.T) {
	op := func(errno syscall.Errno) error { return &net.OpError{Err: os.NewSyscallError("call", errno)} }
	for err, want := range map[error]middleware.Fault{
		dialError{op(syscall.ECONNREFUSED)}:       middleware.Unreachable,
		dialError{context.DeadlineExceeded}:       middleware.Unreachable,
		dialError{op(syscall.EMFILE)}:             middleware.Exhausted,
		dialError{op(syscall.EADDRNOTAVAIL)}:      middleware.Exhausted,
		staleError{io.EOF}:                        middleware.Cut, // one that is not resent
		&net.OpError{Err: os.ErrDeadlineExceeded}: middleware.TimedOut,
		op(syscall.ETIMEDOUT):                     middleware.Cut,
		op(syscall.ECONNRESET):                    middleware.Cut,
	} {
		equal(t, err.Error(), faultOf(err), want)
	}
}
