package middleware_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// faulty stands for a proxy that meets the same fault with every request.
func faulty(f middleware.Fault) func(http.ResponseWriter, *http.Request) bool {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if !middleware.Report(r.Context(), f) {
			w.WriteHeader(http.StatusBadGateway)
		}
		return true
	}
}

func badGateway(w http.ResponseWriter, _ *http.Request) bool {
	w.Header().Set("X-Balancer", "down")
	http.Error(w, "no backend", http.StatusBadGateway)
	return true
}

func starting(w http.ResponseWriter, r *http.Request) bool {
	if r.URL.Path != "/v1/health" {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	fmt.Fprint(w, `{"status":"starting"}`)
	return true
}

var outages = map[string]func(http.ResponseWriter, *http.Request) bool{
	"refused connections": faulty(middleware.Unreachable),
	"accepted and cut":    faulty(middleware.Cut),
	"a balancer's 502":    badGateway,
	"still starting":      starting,
}

func TestOutageIsRiddenOut(t *testing.T) {
	for name, outage := range outages {
		t.Run(name, func(t *testing.T) {
			bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
				wantOutcome(t, "200", r.crowd(50, "table=t#&offset=-1")...)
				gate := r.handler
				r.handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
					w.Header().Set("X-Outer", "kept")
					gate.ServeHTTP(w, req)
				})

				r.upstream.setIntercept(outage)
				calls := r.crowd(50, "table=t#&offset=0_0&handle=t#-0")
				time.Sleep(6*time.Second - time.Millisecond)
				equal(t, "upstream", r.Status().Upstream, protocol.Down)
				equal(t, "waiters", r.initial().Waiters, 50)
				r.upstream.setIntercept(nil)

				wantOutcome(t, "200", calls...)
				equal(t, "time", calls[49].took, 6*time.Second)
				equal(t, "body", calls[0].Body.String(), "[]")
				equal(t, "headers", calls[0].Header().Get("X-Outer")+calls[0].Header().Get("X-Balancer"), "kept")
				equal(t, "epoch, with nothing lost", r.Status().Epoch, 0)
			})
		})
	}
}

func TestLongOutageRefusesWithItsReason(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		r.upstream.setIntercept(faulty(middleware.Unreachable))
		wantOutcome(t, "503 initial upstream", r.crowd(100, "table=t#&offset=-1")...)
		equal(t, "requests upstream", r.upstream.count("table="), 1)
	})
}

func TestPostIsNeverSentTwice(t *testing.T) {
	for name, outage := range outages {
		t.Run(name, func(t *testing.T) {
			bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
				r.get("table=t&offset=-1")
				r.upstream.setIntercept(outage)
				equal(t, "class of status", r.get("POST table=t&offset=0_0&handle=t-0").Code/100, 5)
				equal(t, "times sent", r.upstream.count("handle="), 1)
			})
		})
	}
}

func TestReplaysAreBounded(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		r.upstream.setIntercept(func(w http.ResponseWriter, req *http.Request) bool {
			return req.URL.Path != "/v1/health" && faulty(middleware.Cut)(w, req)
		})
		wantOutcome(t, "503 initial upstream", r.get("table=t&offset=-1"))
		equal(t, "times sent", r.upstream.count("table="), 4)
		equal(t, "epoch", r.Status().Epoch, 0)
	})
}

func TestWhatIsNoOutage(t *testing.T) {
	tests := map[string]struct {
		intercept func(http.ResponseWriter, *http.Request) bool
		want      string
	}{
		"a timeout": {func(w http.ResponseWriter, r *http.Request) bool {
			middleware.Report(r.Context(), middleware.TimedOut)
			w.WriteHeader(http.StatusGatewayTimeout)
			return true
		}, "504"},
		"one shape's 502": {func(w http.ResponseWriter, r *http.Request) bool {
			return r.URL.Path != "/v1/health" && badGateway(w, r)
		}, "502"},
		"a handler that cannot take the health check": {func(w http.ResponseWriter, r *http.Request) bool {
			return r.URL.Query()["table"][0] == "t" && badGateway(w, r)
		}, "502"},
		"a 502 too long to hold": {func(w http.ResponseWriter, _ *http.Request) bool {
			http.Error(w, strings.Repeat("x", 100_000), http.StatusBadGateway)
			return true
		}, "502"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
				r.upstream.setIntercept(tt.intercept)
				wantOutcome(t, tt.want, r.get("table=t&offset=-1"))
				equal(t, "times sent", r.upstream.count("table="), 1)
				equal(t, "epoch", r.Status().Epoch, 0)
			})
		})
	}
}

func TestLackOfDescriptorsIsWaitedOutAndIsNoOutage(t *testing.T) {
	bubble(t, fixed(1), func(t *testing.T, r *rig) {
		r.upstream.setIntercept(faulty(middleware.Exhausted))
		wantOutcome(t, "503 initial full", r.get("table=t&offset=-1"))
		equal(t, "upstream", r.Status().Upstream, protocol.Up)
		c := r.start("table=t&offset=-1")
		r.upstream.setIntercept(nil)
		wantOutcome(t, "200", c)
	})
}

func TestUpstreamsOwnRefusalIsRetriedAndForgetsNothing(t *testing.T) {
	busyFor := func(d time.Duration) func(http.ResponseWriter, *http.Request) bool {
		until := time.Now().Add(d)
		return func(w http.ResponseWriter, _ *http.Request) bool {
			busy := time.Now().Before(until)
			if busy {
				http.Error(w, `{"code":"concurrent_request_limit_exceeded"}`, http.StatusServiceUnavailable)
			}
			return busy
		}
	}
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		r.upstream.setIntercept(busyFor(time.Second))
		wantOutcome(t, "200", r.get("table=t&offset=-1"))
		r.upstream.setIntercept(busyFor(time.Minute))
		c := r.get("table=t&offset=-1")
		wantOutcome(t, "503", c)
		equal(t, "time", c.took, r.Limits().MaxWait)
		r.get("POST table=t&offset=now")
		equalList(t, "permits", r.classes(), "initial", "existing", "subset")
		equal(t, "health checks", r.upstream.count("health"), 0)
	})
}
