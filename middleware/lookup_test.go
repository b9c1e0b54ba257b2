package middleware_test

import (
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
)

func TestLookupsAreSharedAndBounded(t *testing.T) {
	for line, wantCalls := range map[string]int32{"/docs/one": 1, "/docs/#": 2000} {
		var calls atomic.Int32
		opts := middleware.Options{Exists: func(*http.Request) (bool, error) {
			calls.Add(1)
			time.Sleep(time.Second)
			return true, nil
		}}
		bubble(t, opts, func(t *testing.T, r *rig) {
			r.handler = r.Handler(http.NotFoundHandler())
			crowd := r.crowd(2000, line)
			equal(t, "calls at once", calls.Load(), min(wantCalls, 256))
			wantOutcome(t, "404", crowd...)
			equal(t, "calls", calls.Load(), wantCalls)
		})
	}
}

func TestNobodyInheritsABrokenLookup(t *testing.T) {
	var calls atomic.Int32
	opts := middleware.Options{Exists: func(r *http.Request) (bool, error) {
		n := calls.Add(1)
		if !sleep(r, time.Second) {
			return false, r.Context().Err()
		} else if n == 2 {
			panic("lookup")
		}
		return true, nil
	}}
	bubble(t, opts, func(t *testing.T, r *rig) {
		r.handler = r.Handler(http.NotFoundHandler())
		calls := r.crowd(3, "/doc")
		calls[0].hangUp()
		equal(t, "panics", calls[1].wait().panicked+calls[2].wait().panicked, "lookup")
		equalList(t, "permits", r.classes(), "existing")
	})
}

func TestHostsCreationIsOneFlightAndEndsWithItsClient(t *testing.T) {
	var exists atomic.Bool
	opts := middleware.Options{Exists: func(*http.Request) (bool, error) { return exists.Load(), nil }}
	bubble(t, opts, func(t *testing.T, r *rig) {
		r.handler = r.Handler(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
			if !exists.Load() && sleep(req, time.Second) {
				exists.Store(true)
			}
		}))
		calls := r.crowd(4, "/doc")
		calls[0].hangUp()
		equal(t, "time for the leader that left", calls[0].wait().took, 0)
		wantOutcome(t, "200", calls[1:]...)
		equalList(t, "permits", r.classes(), "initial", "initial", "existing", "existing")
	})
}

func TestFailingLookupCountsAsAbsentAndStillServesInParallel(t *testing.T) {
	opts := fixed(10)
	opts.Exists = func(*http.Request) (bool, error) { return true, errors.New("no database") }
	bubble(t, opts, func(t *testing.T, r *rig) {
		r.handler = r.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second) }))
		start := time.Now()
		wantOutcome(t, "200", r.crowd(52, "/doc")...)
		equal(t, "time for all", time.Since(start), 7*time.Second) // two alone, then ten at once
		for _, class := range r.classes() {
			equal(t, "class", class, "initial")
		}
	})
}

func TestNobodyWaitsLongerThanMaxWaitForALookup(t *testing.T) {
	opts := fixed(1)
	opts.Exists = func(r *http.Request) (bool, error) { return sleep(r, time.Hour), nil }
	bubble(t, opts, func(t *testing.T, r *rig) {
		r.crowd(256, "/hangs/#")
		calls := r.crowd(50, "/doc")
		wantOutcome(t, "503 initial timeout", calls...)
		equal(t, "the longest wait", slowest(calls), 20*time.Second)
	})
}

func TestAResourceThatWasFoundLatelyWaitsBehindNoSearch(t *testing.T) {
	opts := middleware.Options{Exists: func(r *http.Request) (bool, error) { return r.URL.Path == "/doc" || sleep(r, time.Second), nil }}
	bubble(t, opts, func(t *testing.T, r *rig) {
		r.handler = r.Handler(http.NotFoundHandler())
		r.get("/doc")
		searches := r.crowd(5000, "/far/#")
		equal(t, "time", r.get("/doc").took, 0)
		wantOutcome(t, "404", searches...)
	})
}

func TestFollowersOfALookupWaitOnWhenASwitchBegins(t *testing.T) {
	opts := middleware.Options{Exists: func(r *http.Request) (bool, error) { return sleep(r, time.Second), nil }}
	bubble(t, opts, func(t *testing.T, r *rig) {
		calls := r.crowd(5, "/doc?offset=-1")
		equal(t, "error", r.Switch(t.Context(), middleware.SwitchOptions{To: r.upstream}), nil)
		wantOutcome(t, "200", calls...) // the clock stands still for as long as any of them spins
	})
}
