package quarantine_test

import (
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/quarantine"
)

func TestGroupThatCannotSucceedCausesFewCreations(t *testing.T) {
	const clients, tries = 468, 124
	for name, c := range map[string]struct {
		span        time.Duration
		least, most int
	}{
		"in two hours":  {2 * time.Hour, 936, 936},
		"over 3.5 days": {84 * time.Hour, 3744, 4212},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, advised)
				var group sync.WaitGroup
				for i := range clients {
					group.Go(func() {
						for range tries {
							r.get(strconv.Itoa(i), "broken")
							time.Sleep(c.span / tries)
						}
					})
				}
				group.Wait()
				got := r.electric.Stats().Started
				t.Logf("%d requests caused %d creations", clients*tries, got)
				if got < c.least || got > c.most {
					t.Errorf("%d creations, want %d to %d", got, c.least, c.most)
				}
				r.want("newcomer", "broken", 500)
				r.want("0", "todos", 200)
			})
		})
	}
}

func TestRefusalIsA429ThatBrowsersCanReadAndThatIsSpread(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, advised)
		r.want("ann", "broken", 500, 500)
		waits := map[string]bool{}
		for range 100 {
			answer := r.send(t.Context(), "ann", "broken")
			h := answer.Header()
			if answer.Code != http.StatusTooManyRequests || !strings.Contains(answer.Body.String(), `"reason":"quarantined"`) ||
				h.Get("Cache-Control") != "no-store" || h.Get("Access-Control-Allow-Origin") != "*" {
				t.Fatalf("got %d %v %s", answer.Code, h, answer.Body)
			}
			waits[h.Get("Retry-After")] = true
		}
		if len(waits) < 4 {
			t.Errorf("Retry-After took only the values %v", waits)
		}
		if got := r.policy.Stats()[0]; got != (quarantine.Stats{Rule: quarantine.Failures, Tracked: 1, Capacity: 32768, Refused: 100}) {
			t.Errorf("stats = %+v", got)
		}
	})
}

func TestOneTokenComesBackEveryRefill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, advised)
		r.want("ann", "broken", 500, 500, 429)
		time.Sleep(12*time.Hour - time.Second)
		r.want("ann", "broken", 429)
		time.Sleep(time.Second)
		r.want("ann", "broken", 500, 429)
		time.Sleep(1000 * time.Hour)
		r.want("ann", "broken", 500, 500, 429)
	})
}

func TestQuarantinedClientReadsTheShapeOnceItExists(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mended := make(chan struct{})
		r := newRig(t, advised, func(_ *middleware.Options, o *sim.Options) {
			o.SnapshotOf = func(s sim.Shape) sim.Snapshot {
				select {
				case <-mended:
					return sim.Snapshot{}
				default:
					return snapshotOf(s)
				}
			}
		})
		r.want("ann", "broken", 500, 500)
		close(mended)
		r.want("ann", "broken", 429)
		r.want("bob", "broken", 200)
		r.want("ann", "broken", 200)
	})
}

func TestOffByDefault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, quarantine.Options{})
		r.want("ann", "broken", 500, 500, 500, 500)
		r.wantNothingSpent()
	})
}

func TestNewShapesAreRationed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, quarantine.Options{Limits: quarantine.Limits{Burst: 2, NewShapeBurst: 3, NewShapeRefillEvery: time.Minute}})
		r.want("ann", "unknown", 400, 400, 400, 400)
		r.want("ann", "a", 200, 200, 200, 200)
		r.want("ann", "b", 200)
		r.want("ann", "broken", 500, 429, 429)
		r.want("ann", "c", 429)
		r.want("bob", "c", 200)
		r.want("ann", "c", 200)

		// Being refused by one rule cost nothing under the other.
		time.Sleep(2 * time.Minute)
		r.want("ann", "broken", 500, 429, 429)
		r.want("ann", "d", 200)
		r.want("ann", "e", 429)
	})
}

func TestRejectedShapeIsPaidForAfterwards(t *testing.T) {
	p := mustNew(t, advised)
	var settles []func(middleware.Outcome)
	for range 40 {
		settle, ok := p.Admit(middleware.Creation{Client: "ann", Rejected: true})
		if !ok {
			t.Fatal("refused with a full budget")
		}
		settles = append(settles, settle)
	}
	for _, settle := range settles {
		settle(middleware.Outcome{Status: http.StatusInternalServerError})
	}
	if _, ok := p.Admit(middleware.Creation{Client: "ann", Rejected: true}); ok {
		t.Error("admitted with a spent budget")
	}
}

func TestListAndLift(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, advised)
		began := time.Now()
		r.want("ann", "broken", 500, 500)
		r.want("bob", "broken", 500, 500)
		r.want("cy", "broken", 500)
		list := r.policy.List()
		if len(list) != 2 || list[0].Client != "bob" {
			t.Fatalf("list = %+v, want bob and ann", list)
		}
		if e := list[1]; e.Client != "ann" || e.Name != "broken" || e.Rule != quarantine.Failures || !e.Until.Equal(began.Add(12*time.Hour)) {
			t.Errorf("entry = %+v", e)
		}
		if got := r.policy.Lift(func(e quarantine.Entry) bool { return e.Client != "bob" }); got != 2 {
			t.Errorf("lifted %d, want 2", got)
		}
		r.want("ann", "broken", 500, 500, 429)
		r.want("bob", "broken", 429)
	})
}

// The upstream's 16 connections take 10 s for the 800 shapes.
func TestOneCreationPassesAnotherClients800(t *testing.T) {
	for _, table := range []string{"its_own", "t799"} {
		t.Run(table, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				for _, after := range []time.Duration{0, time.Second, 3 * time.Second, 6 * time.Second} {
					r := newRig(t, advised)
					var greedy sync.WaitGroup
					for _, table := range sim.Tables(800) {
						greedy.Go(func() { r.want("greedy", table, 200) })
						synctest.Wait()
					}
					time.Sleep(after)
					began := time.Now()
					r.want("modest", table, 200)
					if took := time.Since(began); took > time.Second {
						t.Errorf("coming %v later, the single creation took %v, want at most 1s", after, took)
					} else {
						t.Logf("coming %v later, the single creation took %v", after, took)
					}
					greedy.Wait()
					r.wantNothingSpent()
				}
			})
		})
	}
}
