package middleware_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
)

const readOfEach = "table=t#&offset=0_0&handle=t#-0"

// away puts the upstream a round trip away.
func away(roundTrip time.Duration) func(http.ResponseWriter, *http.Request) bool {
	return func(_ http.ResponseWriter, r *http.Request) bool { return !sleep(r, roundTrip) }
}

func slowest(calls []*call) (d time.Duration) {
	for _, c := range calls {
		d = max(d, c.wait().took)
	}
	return d
}

func TestShapesThatSurvivedAreConfirmedInAFewRoundTrips(t *testing.T) {
	for _, line := range []string{readOfEach, "table=t&where=#&offset=0_0&handle=t-0"} {
		bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
			r.upstream.setIntercept(away(time.Second))
			stuck := r.crowd(50, "table=stuck&where=#&offset=0_0&handle=dead")
			calls := r.crowd(3000, line)
			wantOutcome(t, "200", calls...)
			if took := slowest(calls); took > 6*time.Second {
				t.Errorf("%s: the last took %v, want at most 6 round trips", line, took)
			}
			equal(t, "epoch", r.Status().Epoch, 0)
			slowest(stuck)
		})
	}
}

func TestAFaultStartsAnEpochOnlyIfSomethingWasLost(t *testing.T) {
	for lost, want := range map[bool]string{false: "200", true: "409"} {
		bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
			r.crowd(50, "table=t#&offset=-1")
			r.upstream.setIntercept(faulty(middleware.Unreachable))
			calls := r.crowd(50, readOfEach)
			equal(t, "ready and doubted", fmt.Sprint(r.Status().Shapes, r.Status().Doubted), "0 50")
			if lost {
				r.upstream.loseShapes()
			}
			r.upstream.setIntercept(nil)
			wantOutcome(t, want, calls...)
			s := r.Status()
			equal(t, "status", fmt.Sprintln(s.Shapes, s.Doubted, s.Checks, s.Epoch, s.EpochCause), map[bool]string{false: "50 0 0 0 \n", true: "50 0 0 1 unreachable\n"}[lost])
		})
	}
}

func TestReturningClientsOldHandlesStartNoEpoch(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		wantOutcome(t, "409", r.crowd(50, "table=t#&offset=0_0&handle=dead")...)
		wantOutcome(t, "409", r.crowd(50, "table=t#&offset=0_0&handle=older")...)
		equal(t, "epoch", r.Status().Epoch, 0)
	})
}

func TestAHandleFromAFailedSnapshotIsNotBelieved(t *testing.T) {
	for _, line := range []string{"table=t#&offset=0_0&handle=dead", "table=t#&offset=now"} {
		bubble(t, fixed(4), func(t *testing.T, r *rig) {
			var handles atomic.Int32
			r.upstream.setIntercept(func(w http.ResponseWriter, req *http.Request) bool {
				if permit, ok := middleware.PermitFrom(req.Context()); ok && permit.Class.String() != "initial" {
					t.Errorf("%s started a snapshot as %v", req.URL, permit.Class)
				}
				w.Header().Set("Electric-Handle", fmt.Sprint(handles.Add(1)))
				return sleep(req, 100*time.Millisecond)
			})
			slowest(r.crowd(40, line))
			equal(t, "shapes believed, and the epoch", fmt.Sprint(r.Status().Shapes, r.Status().Epoch), "0 0")
		})
	}
}

func TestNobodyIsSentBackToTheInstanceThatTheyLeft(t *testing.T) {
	for newConnections, want := range map[string]string{"new": "new", "old": "old"} {
		bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
			dialed := time.Now()
			time.Sleep(time.Second)
			r.upstream.setIntercept(func(w http.ResponseWriter, req *http.Request) bool {
				handle := "old"
				if middleware.NotBefore(req.Context()).After(dialed) {
					handle = newConnections
				}
				w.Header().Set("Electric-Handle", handle)
				fmt.Fprint(w, strings.Repeat(handle, 50_000))
				return true
			})
			c := r.get("table=t&offset=-1&expired_handle=old")
			equal(t, "handle", c.Header().Get("Electric-Handle"), want)
			equal(t, "the body is whole, and of that instance", c.Body.String() == strings.Repeat(want, 50_000), true)
		})
	}
}

func TestADeleteOutlastsACreationThatItPassed(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		r.upstream.snapshot = time.Second
		creation := r.start("table=t&offset=-1")
		wantOutcome(t, "202", r.get("DELETE table=t"))
		wantOutcome(t, "200", creation)
		r.get("table=t&offset=-1")
		equalList(t, "permits", r.classes(), "initial", "initial")
	})
}
