package middleware_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

func TestADownloadTradesItsPermitOnlyForAWaiter(t *testing.T) {
	for _, maxWait := range []time.Duration{0, 20 * time.Second} {
		provider, spans := recordSpans(t)
		bubble(t, middleware.Options{Limits: admission.Limits{Initial: 1, MaxWait: maxWait}, TracerProvider: provider}, func(t *testing.T, r *rig) {
			r.upstream.setIntercept(trickle)
			download := r.start("table=slow&offset=-1")
			time.Sleep(time.Hour)
			equal(t, "in use with nobody waiting", r.initial().InUse, 1)
			c := r.get("table=t&offset=-1")
			wantOutcome(t, "200", c)
			equal(t, "time for a creation", c.took, 0)
			equal(t, "the download's class", r.Permits()[0].Class, admission.Existing)

			time.Sleep(time.Hour)
			download.hangUp()
			wantOutcome(t, "200", download)
			equalList(t, "permits", r.classes(), "initial", "existing", "initial")
			equalList(t, "releases", r.reasons(), "traded", "done", "canceled")
			var shown []string
			for _, span := range spans.Ended() {
				shown = append(shown, attribute(span, "gatekeeper.shape")+" "+attribute(span, "gatekeeper.class"))
			}
			equalList(t, "spans", shown, "slow initial", "t initial", "slow existing")
		})
	}
}

func TestWithTheHostsLookupOnlyUpgradesTrade(t *testing.T) {
	for status, want := range map[int]string{http.StatusOK: "503 initial timeout", http.StatusSwitchingProtocols: "200"} {
		opts := fixed(1)
		opts.Exists = func(*http.Request) (bool, error) { return false, nil }
		bubble(t, opts, func(t *testing.T, r *rig) {
			r.handler = r.Handler(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				if req.URL.Path == "/lasting" {
					w.WriteHeader(status)
					<-req.Context().Done()
				}
			}))
			r.start("/lasting")
			wantOutcome(t, want, r.get("/next"))
		})
	}
}

func TestSilentRequestsOfAnUnknownAPIHoldUpNobodyForLong(t *testing.T) {
	for feeds, want := range map[int]time.Duration{20: 250 * time.Millisecond, 1000: 10 * time.Second} {
		for _, line := range []string{"/feed?since=#", "/feed"} {
			bubble(t, middleware.Options{Protocol: protocol.Generic()}, func(t *testing.T, r *rig) {
				r.upstream.setIntercept(func(_ http.ResponseWriter, req *http.Request) bool {
					return req.URL.Path != "/feed" || sleep(req, time.Minute)
				})
				calls := r.crowd(feeds, line)
				if took := r.get("PUT /doc").took; took > want {
					t.Errorf("behind %d of %s a PUT took %v, want at most %v", feeds, line, took, want)
				}
				wantOutcome(t, "200", calls...)
				equal(t, "requests upstream", r.upstream.count("/feed"), feeds)
			})
		}
	}
}

func TestSlowCreationsOfAnUnknownAPIArePacedOnceOneHasBeenTimed(t *testing.T) {
	opts := fixed(2)
	opts.Protocol = protocol.Generic()
	bubble(t, opts, func(t *testing.T, r *rig) {
		r.upstream.setIntercept(func(_ http.ResponseWriter, req *http.Request) bool { return sleep(req, 4*time.Second) })
		r.get("/page")
		calls := r.crowd(8, "/page#")
		wantOutcome(t, "200", calls...)
		equal(t, "time for four rounds", slowest(calls), 16*time.Second)
	})
}

func TestPollsWhoseProbesAreRejectedHoldUpNobodyForLong(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		r.upstream.setIntercept(failing(http.StatusForbidden, func(req *http.Request) bool { return strings.Contains(req.URL.RawQuery, "now") }))
		polls := r.crowd(40, pollOfEach)
		if took := r.get("table=new&offset=-1").took; took > time.Second {
			t.Errorf("a creation took %v", took)
		}
		wantOutcome(t, "200", polls...)
	})
}

func TestASlowAppendIsNotCutAndHoldsUpNoReader(t *testing.T) {
	for _, p := range []protocol.Protocol{protocol.DurableStreams(), protocol.Generic()} {
		bubble(t, middleware.Options{Protocol: p}, func(t *testing.T, r *rig) {
			r.upstream.setIntercept(func(_ http.ResponseWriter, req *http.Request) bool {
				_, _ = io.Copy(io.Discard, req.Body)
				return true
			})
			body, tokens := io.Pipe()
			appending := r.start("POST /chat", withBody(body))
			if took := r.get("/chat").took; took > 250*time.Millisecond {
				t.Errorf("a reader took %v", took)
			}
			for range 60 {
				fmt.Fprint(tokens, "token")
				time.Sleep(10 * time.Second)
			}
			tokens.Close()
			synctest.Wait()
			wantOutcome(t, "200", appending)
		})
	}
}

func TestASubsetTradesItsPermitOnceItsQueryIsOver(t *testing.T) {
	opts := fixed(2)
	opts.Limits.Subset = 1
	bubble(t, opts, func(t *testing.T, r *rig) {
		r.get("table=slow&offset=-1")
		r.get("table=t&offset=-1")
		r.upstream.setIntercept(trickle)
		download := r.start("table=slow&offset=now&subset__where=a")
		defer download.hangUp()
		c := r.get("table=t&offset=now&subset__where=a")
		wantOutcome(t, "200", c)
		equal(t, "time for another subset", c.took, 0)
		equalList(t, "permits", r.classes()[2:], "subset", "existing", "subset")
	})
}

// A meddler calls its function whenever a permit is traded.
type meddler struct {
	middleware.Observer
	traded func()
}

func (m meddler) Released(_ *http.Request, p middleware.Release) {
	if p.Reason == middleware.Traded {
		m.traded()
	}
}
func (meddler) Admitted(*http.Request, middleware.Permit) {}
func (meddler) Changed(middleware.Change)                 {}

func TestAnObserverOfATradeMayCallTheGateAsASwitchBegins(t *testing.T) {
	opts := fixed(2)
	opts.Limits.Initial = 1
	bubble(t, opts, func(t *testing.T, r *rig) {
		var phase middleware.SwitchPhase
		r.Observe(meddler{traded: func() {
			equal(t, "error", r.StartSwitch(t.Context(), middleware.SwitchOptions{To: &electric{shapes: map[string]string{}}}), nil)
			time.Sleep(time.Second) // the switch looks at every holder meanwhile
			phase = r.SwitchStatus().Phase
		}})
		r.upstream.setIntercept(trickle)
		download := r.start("table=slow&offset=-1&handle=slow-0")
		defer download.hangUp()
		wantOutcome(t, "200", r.get("table=t&offset=-1"))
		equal(t, "the switch had begun", phase != middleware.SwitchIdle, true)
	})
}

func TestOneTablesSlowSubsetsLeaveRoomForAnothers(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		r.get("table=a&offset=-1")
		r.get("table=b&offset=-1")
		r.upstream.setIntercept(func(_ http.ResponseWriter, req *http.Request) bool {
			return req.URL.Query().Get("table") == "a" && !sleep(req, 10*time.Second)
		})
		slow := r.crowd(200, "table=a&offset=now&subset__where=#")
		c := r.get("table=b&offset=now&subset__where=a")
		equal(t, "time for the other table", c.took, 0)
		wantOutcome(t, "200", append(slow, c)...)
	})
}
