package collapse_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/collapse"
	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/middleware"
)

// losing replaces the upstream by one whose first request begins as given and then stays
// silent. It answers the others after wait.
func (r *rig) losing(begin func(http.ResponseWriter), wait time.Duration, answer http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if r.calls.Add(1) == 1 {
			begin(w)
			<-req.Context().Done()
			panic(http.ErrAbortHandler)
		}
		time.Sleep(wait)
		answer(w, req)
	})
}

func silent(http.ResponseWriter) {}

func rows(w http.ResponseWriter, _ *http.Request) { chunk(w, "rows") }

func TestALostPollIsSentAgainForAllItsClients(t *testing.T) {
	for name, tt := range map[string]struct {
		begin func(http.ResponseWriter)
		took  time.Duration
	}{
		"no answer":      {silent, 26 * time.Second},
		"half an answer": {func(w http.ResponseWriter) { time.Sleep(time.Second); chunk(w, "ro") }, 7 * time.Second},
	} {
		bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
			r.handler = r.Handler(r.losing(tt.begin, time.Second, rows))
			for _, c := range []*client{r.start(poll), r.start(poll), r.start(poll)} {
				equal(t, name+": body and time", fmt.Sprint(c.body(), c.took), fmt.Sprint("rows", tt.took))
			}
			equal(t, name+": calls", r.calls.Load(), 2)
		})
	}
}

func TestALongerPollTimeIsLearned(t *testing.T) {
	bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
		r.handler = r.Handler(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			r.calls.Add(1)
			select {
			case <-time.After(40 * time.Second):
				chunk(w, "no news")
			case <-req.Context().Done():
			}
		}))
		equal(t, "the first poll's body", r.get(poll).body(), "no news")
		r.calls.Store(0)
		for _, c := range []*client{r.start(poll), r.start(poll)} {
			equal(t, "body and time", fmt.Sprint(c.body(), c.took), "no news40s")
		}
		equal(t, "calls", r.calls.Load(), 1)
	})
}

func TestAWaitAtTheGateIsNoSilence(t *testing.T) {
	bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
		gate := r.gated(middleware.Options{HealthPath: "off"}, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			r.calls.Add(1)
			time.Sleep(time.Second)
			rows(w, req)
		}))
		gate.Pause()
		clients := []*client{r.start(snapshot), r.start(snapshot), r.start(snapshot)}
		time.Sleep(30 * time.Second)
		gate.Resume()
		for _, c := range clients {
			equal(t, "body", c.body(), "rows")
		}
		equal(t, "calls", r.calls.Load(), 1)
	})
}

func TestASilentDownloadHoldsUpOnlyItsLeader(t *testing.T) {
	for name, begin := range map[string]func(http.ResponseWriter){
		"no answer":      silent,
		"half an answer": func(w http.ResponseWriter) { chunk(w, "ro") },
		"a trickle": func(w http.ResponseWriter) {
			for range 60 {
				chunk(w, " ")
				time.Sleep(time.Second)
			}
		},
	} {
		bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
			r.gated(middleware.Options{HealthPath: "off"}, r.losing(begin, time.Second, rows))
			r.start(snapshot)
			for _, c := range []*client{r.start(snapshot), r.start(snapshot)} {
				equal(t, name+": body and time", fmt.Sprint(c.body(), c.took), "rows6s")
			}
			equal(t, name+": calls", r.calls.Load(), 2)
			equal(t, name+": a newcomer has a hit", r.get(snapshot).hit(), true)
			time.Sleep(3 * time.Minute) // for a creation's permit
		})
	}
}

func TestFollowersOfASlowDownloadTakeTheFirstAnswer(t *testing.T) {
	bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
		r.handler = r.Handler(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			r.calls.Add(1)
			time.Sleep(9 * time.Second)
			rows(w, req)
		}))
		var clients []*client
		for range 100 {
			clients = append(clients, r.start(snapshot))
		}
		times := make(map[time.Duration]int)
		for _, c := range clients {
			equal(t, "body", c.body(), "rows")
			times[c.took]++
		}
		equal(t, "times, of which one is the second leader's", fmt.Sprint(times), "map[9s:99 14s:1]")
		equal(t, "calls", r.calls.Load(), 2)
	})
}

func TestALostConfirmationHoldsUpOnlyThoseOfItsSecond(t *testing.T) {
	bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
		r.handler = r.Handler(http.HandlerFunc(rows))
		r.get(snapshot)
		time.Sleep(time.Second)
		r.handler = r.Handler(r.losing(silent, 0, rows))
		first := r.start(snapshot)
		time.Sleep(time.Second)
		second := r.get(snapshot)
		equal(t, "bodies and times", fmt.Sprint(first.body(), first.took, second.body(), second.took), "rows5srows0s")
	})
}

func TestASlowTailIsNotWaitedForTwice(t *testing.T) {
	bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
		e, _ := r.electric(sim.Options{})
		r.subscribe()
		e.SlowReads("t", time.Minute)
		for _, want := range []time.Duration{5 * time.Second, 0} {
			time.Sleep(time.Second)
			c := r.get(snapshot)
			equal(t, "a hit, and its time", fmt.Sprint(c.hit(), c.took), fmt.Sprint(true, want))
		}
	})
}

func TestAnUpstreamThatIsSlowAtEverythingIsAskedForNoMoreConfirmations(t *testing.T) {
	bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
		r.handler = r.Handler(sim.Delay(http.HandlerFunc(rows), 6*time.Second))
		for _, want := range []time.Duration{6 * time.Second, 11 * time.Second, 6 * time.Second, 6 * time.Second} {
			equal(t, "time", r.get(snapshot).took, want)
		}
	})
}

func TestAPollWhoseTokenExpiredWhileItWasLostEndsEmpty(t *testing.T) {
	bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
		issued := time.Now()
		r.gated(middleware.Options{HealthPath: "off"}, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			r.calls.Add(1)
			switch {
			case time.Since(issued) > 5*time.Second:
				w.WriteHeader(http.StatusUnauthorized)
			case req.URL.Query().Has("live"):
				<-req.Context().Done()
			default:
				rows(w, req)
			}
		}))
		for _, c := range []*client{r.start(poll, "Authorization: a"), r.start(poll, "Authorization: a")} {
			equal(t, "the answer", fmt.Sprint(c.body(), c.Code, c.field("Cache-Control")), "[]200no-store")
		}
	})
}
