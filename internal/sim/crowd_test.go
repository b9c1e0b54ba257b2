package sim_test

import (
	"io"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

func crowdOf(t *testing.T, h http.Handler, clients []sim.Client) *sim.Crowd {
	crowd := sim.NewCrowd(sim.CrowdOptions{URL: "http://sim", Transport: sim.Transport(h), KeepRows: true}, clients)
	t.Cleanup(crowd.Close)
	return crowd
}

// An attempt is a request that a client made, and when.
type attempt struct {
	at    time.Duration
	query url.Values
}

// observe runs one client against h for d.
func observe(t *testing.T, client sim.Client, d time.Duration, h http.HandlerFunc) ([]attempt, sim.CrowdStats) {
	var (
		mu       sync.Mutex
		attempts []attempt
		start    = time.Now()
	)
	crowd := crowdOf(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		attempts = append(attempts, attempt{time.Since(start), r.URL.Query()})
		mu.Unlock()
		h(w, r)
	}), []sim.Client{client})
	time.Sleep(d)
	mu.Lock()
	defer mu.Unlock()
	return slices.Clone(attempts), crowd.Stats()
}

func refuse(retryAfter, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Retry-After", retryAfter)
		w.WriteHeader(http.StatusServiceUnavailable)
		_, _ = io.WriteString(w, body)
	}
}

var newcomer = sim.Subscribers("a")[0]

func TestBackoffDoublesUpToThirtyTwoSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The Retry-After is lost with the body that does not parse.
		attempts, _ := observe(t, newcomer, time.Hour, refuse("100", "{"))
		var longest time.Duration
		for i := 1; i < len(attempts); i++ {
			wait, ceiling := attempts[i].at-attempts[i-1].at, time.Second<<min(i-1, 5)
			if longest = max(longest, wait); wait > ceiling {
				t.Errorf("wait %d: got %v, want at most %v", i, wait, ceiling)
			}
		}
		equal(t, "some wait is over 30 s", longest > 30*time.Second, true)
	})
}

func TestRetryAfterIsAFloorWithoutJitter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		attempts, stats := observe(t, newcomer, 25*time.Second, refuse("10", "{}"))
		equal(t, "third request at", attempts[2].at, 20*time.Second)
		equal(t, "errors", stats.ByStatus[503], 3)
	})
}

func TestWatchdogResendsASilentPoll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		live := sim.Client{Shape: sim.Shape{Table: "a"}, Handle: "h", Offset: "0_inf"}
		attempts, stats := observe(t, live, time.Minute, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		equal(t, "second poll at", attempts[1].at, 45*time.Second)
		equal(t, "errors", stats.Errors, 0)
	})
}

func TestClientRefetchesAfterA409AndPrefetches(t *testing.T) {
	opts := sim.Options{Snapshot: sim.Snapshot{Time: 2 * time.Second, FirstRow: time.Second}}
	inBubble(t, opts, func(t *testing.T, e *sim.Electric) {
		stale := sim.Client{Shape: sim.Shape{Table: "a"}, Handle: "old", Offset: "7_0"}
		attempts, stats := observe(t, stale, 5*time.Second, e.ServeHTTP)
		if len(attempts) != 4 {
			t.Fatalf("got %v, want a poll, a refetch, a catch-up and a poll", attempts)
		}
		refetch, catchUp, poll := attempts[1].query, attempts[2], attempts[3].query
		equal(t, "offset", refetch.Get("offset"), "-1")
		equal(t, "handle", refetch.Get("handle"), e.Seed("a")[0].Handle)
		equal(t, "cache-buster only once", refetch.Has("cache-buster") && !catchUp.query.Has("cache-buster"), true)
		equal(t, "catch-up sent at", catchUp.at, time.Second)
		equal(t, "expired_handle", poll.Get("expired_handle"), "old")
		equal(t, "recovered", stats.Recovered, 1)
	})
}

func TestWhatMakesAClientGiveUp(t *testing.T) {
	for name, h := range map[string]func(*sim.Electric) http.HandlerFunc{
		"a 404":           func(*sim.Electric) http.HandlerFunc { return http.NotFound },
		"a cut body":      func(e *sim.Electric) http.HandlerFunc { e.Cut("a"); return e.ServeHTTP },
		"missing headers": func(*sim.Electric) http.HandlerFunc { return func(http.ResponseWriter, *http.Request) {} },
		"a fast loop": func(*sim.Electric) http.HandlerFunc {
			return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusConflict) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
				_, stats := observe(t, newcomer, time.Minute, h(e))
				equal(t, "gave up", stats.Fatal, 1)
				equal(t, "recovered", stats.Recovered, 0)
			})
		})
	}
}

func TestUngatedHerdOverrunsThePool(t *testing.T) {
	const shapes = 400
	inBubble(t, taking(time.Second), func(t *testing.T, e *sim.Electric) {
		crowd := crowdOf(t, e, e.Seed(sim.Tables(shapes)...))
		synctest.Wait()
		e.Stop()
		time.Sleep(time.Second)
		e.Start(sim.StorageLost)
		time.Sleep(time.Minute)

		got, clients := e.Stats(), crowd.Stats()
		if got.Failed < 100 || got.Done != shapes || got.Started != got.Done+got.Failed {
			t.Errorf("got %+v, want over 100 failed, and then all %d done", got, shapes)
		}
		if clients.Recovered != shapes || clients.ByStatus[503] < got.Failed {
			t.Errorf("got %+v, want all recovered, after a 503 for each failure", clients)
		}
	})
}
