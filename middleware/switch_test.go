package middleware_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

func TestSwitchLeavesNoClientBehind(t *testing.T) {
	switchTest(t, "to an empty instance", func(t *testing.T) {
		r := newSwitchRig(t, 160)
		target, began := r.sibling(), time.Now()
		r.mustSwitch(switchTo(target))
		if took, floor := time.Since(began), 2500*time.Millisecond; took > floor*5/4+3*time.Second {
			t.Errorf("the switch took %v, and the database needs %v", took, floor)
		}
		if s := r.gate.SwitchStatus(); !s.MayStop || s.Moved != 160 || s.Mode != middleware.SwitchSeparate || s.SameHandles {
			t.Errorf("status = %+v", s)
		}
		r.old.Stop()
		r.expect(target, 1, 250*time.Millisecond)
	})
	switchTest(t, "quiet shapes", func(t *testing.T) {
		r := newSwitchRig(t, 70)
		r.stopWriting()
		time.Sleep(time.Second)
		target, began := r.sibling(), time.Now()
		r.mustSwitch(switchTo(target))
		if took := time.Since(began); took > 5*time.Second {
			t.Errorf("the switch took %v, so it waited for polls to end", took)
		}
		r.old.Stop()
		r.expect(target, 1, 100*time.Millisecond)
	})
	switchTest(t, "far away", func(t *testing.T) {
		r := newSwitchRig(t, 70)
		target := r.sibling()
		r.mustSwitch(middleware.SwitchOptions{To: sim.Delay(target, 200*time.Millisecond)})
		r.expect(target, 1, time.Second)
	})
	switchTest(t, "with subsets, there and back", func(t *testing.T) {
		r := newSwitchRig(t, 30, func(c *sim.Client) { c.Subsets = 130 * time.Millisecond })
		r.mustSwitch(switchTo(r.sibling()))
		r.mustSwitch(switchTo(r.old))
		r.expect(r.old, 2, 500*time.Millisecond)
	})
	switchTest(t, "while new shapes keep coming", func(t *testing.T) {
		r := newSwitchRig(t, 160)
		for i, c := range sim.Newcomers(sim.Shapes("notes", 200)...) {
			c.Join = time.Duration(i) * 50 * time.Millisecond
			r.crowd.Add(c)
		}
		target, began := r.sibling(), time.Now()
		r.mustSwitch(switchTo(target))
		if took := time.Since(began); took > 9*time.Second {
			t.Errorf("the switch took %v", took)
		}
		r.old.Stop()
		time.Sleep(8 * time.Second)
		r.expect(target, 1, 500*time.Millisecond)
	})
	switchTest(t, "shared storage", func(t *testing.T) {
		const takeover = 2 * time.Second
		r := newSwitchRig(t, 70)
		target := r.own(r.old.Successor(takeover))
		r.mustSwitch(switchTo(target))
		time.Sleep(10 * time.Second)
		if s := r.gate.SwitchStatus(); s.Phase != middleware.SwitchStandby || target.Stats().Parked > 0 {
			t.Fatalf("before the old instance stops: status %+v, and the target has %+v", s, target.Stats())
		}
		r.old.Stop()
		r.expect(target, 0, takeover+time.Second)
		if s := r.gate.SwitchStatus(); s.Phase != middleware.SwitchDone {
			t.Errorf("status = %+v", s)
		}
	})
}

func TestSwitchRefusesBeforeAnyClientIsTouched(t *testing.T) {
	with := func(opts sim.Options) func(*switchRig) http.Handler {
		return func(r *switchRig) http.Handler {
			opts.Database = r.old.Database()
			return r.own(sim.New(opts))
		}
	}
	in := func(health sim.Health, seed bool) func(*switchRig) http.Handler {
		return func(r *switchRig) http.Handler {
			target := r.sibling()
			if seed {
				target.SeedShapes(r.shapes...)
			}
			target.SetHealth(health)
			return target
		}
	}
	oneBroken := func(broken sim.Snapshot) func(*switchRig) http.Handler {
		return func(r *switchRig) http.Handler {
			target := r.sibling()
			target.SetSnapshots(func(s sim.Shape) sim.Snapshot {
				if s == r.shapes[7] {
					return broken
				}
				return sim.Snapshot{}
			})
			return target
		}
	}
	for _, tc := range []struct {
		name   string
		target func(*switchRig) http.Handler
		cause  string
	}{
		{"stopped", func(r *switchRig) http.Handler { e := r.sibling(); e.Stop(); return e }, "does not answer"},
		{"starting", in(sim.Starting, false), "not ready"},
		{"the gate itself", func(r *switchRig) http.Handler { return r.front }, "this gate itself"},
		{"another secret", with(sim.Options{Secret: "other"}), "rejects credentials"},
		{"read-only and empty", in(sim.Waiting, false), "read-only"},
		{"read-only with other handles", in(sim.Waiting, true), "read-only"},
		{"not Electric", func(*switchRig) http.Handler { return http.NotFoundHandler() }, "404"},
		{"a shape is rejected", oneBroken(sim.Snapshot{Reject: true}), `1 of "public.todos" (400`},
		{"a snapshot fails", oneBroken(sim.Snapshot{Fail: http.StatusInternalServerError}), `1 of "public.todos"`},
	} {
		switchTest(t, tc.name, func(t *testing.T) {
			r := newSwitchRig(t, 40)
			r.mustRefuse(switchTo(tc.target(r)), tc.cause)
		})
	}
	switchTest(t, "an idle gate, and not Electric", func(t *testing.T) {
		newSwitchRig(t, 0).mustRefuse(switchTo(http.NotFoundHandler()), "no client has a shape")
	})
	switchTest(t, "a commit that fails", func(t *testing.T) {
		r := newSwitchRig(t, 40)
		opts := switchTo(r.sibling())
		opts.Commit = func(context.Context) error { return errors.New("disk full") }
		r.mustRefuse(opts, "disk full")
	})
}

func TestForcedSwitchPassesFailingShapes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newSwitchRig(t, 40)
		target := r.sibling()
		target.SetSnapshots(func(s sim.Shape) sim.Snapshot { return sim.Snapshot{Reject: s == r.shapes[7]} })
		opts := switchTo(target)
		opts.Force = true
		r.mustSwitch(opts)
		want := []middleware.SwitchFailure{{Table: "public.todos", Status: http.StatusBadRequest, Shapes: 1}}
		if s := r.gate.SwitchStatus(); s.Moved != 39 || !slices.Equal(s.Failures, want) {
			t.Errorf("status = %+v", s)
		}
	})
}

func TestStrangersCannotStopASwitch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newSwitchRig(t, 70)
		target, unwatched := r.sibling(), r.old.Seed("notes")[0]
		query := "table=notes&offset=0_inf&handle=" + unwatched.Handle
		switchGet(r.front, query+"&secret="+switchSecret)
		r.start(switchTo(target))
		for !switchEnded(r.gate.SwitchStatus()) {
			switchGet(r.front, query+"&secret=wrong")
			switchGet(r.front, "table=other&offset=0_inf&handle=1-1&secret=wrong")
			time.Sleep(50 * time.Millisecond)
		}
		r.expect(target, 1, 250*time.Millisecond)
	})
}

func TestAbortChangesNothingUntilClientsMove(t *testing.T) {
	switchTest(t, "by its context", func(t *testing.T) {
		r := newSwitchRig(t, 160)
		ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		if err := r.gate.Switch(ctx, switchTo(r.sibling())); !errors.Is(err, middleware.ErrSwitchAborted) {
			t.Errorf("Switch = %v", err)
		}
		r.expect(r.old, 0, 100*time.Millisecond)
	})
	switchTest(t, "in standby", func(t *testing.T) {
		r := newSwitchRig(t, 40)
		r.mustSwitch(switchTo(r.own(r.old.Successor(time.Second))))
		if err := r.gate.AbortSwitch(); err != nil {
			t.Error(err)
		}
		r.expect(r.old, 0, 100*time.Millisecond)
	})
	switchTest(t, "too late", func(t *testing.T) {
		r := newSwitchRig(t, 160)
		target := r.sibling()
		r.start(switchTo(target))
		if err := r.gate.StartSwitch(t.Context(), switchTo(target)); !errors.Is(err, middleware.ErrSwitching) {
			t.Errorf("a second switch: %v", err)
		}
		r.await(func(s middleware.SwitchStatus) bool { return s.Moved > 0 })
		if err := r.gate.AbortSwitch(); !errors.Is(err, middleware.ErrSwitchCommitted) {
			t.Errorf("AbortSwitch = %v", err)
		}
		r.await(switchEnded)
		if err := r.gate.AbortSwitch(); !errors.Is(err, middleware.ErrNoSwitch) {
			t.Errorf("AbortSwitch afterwards = %v", err)
		}
		r.expect(target, 1, 250*time.Millisecond)
	})
}

func TestClientsEndUpOnTheInstanceThatLives(t *testing.T) {
	for phase, reached := range map[string]func(middleware.SwitchStatus) bool{
		"checking": func(middleware.SwitchStatus) bool { return true },
		"warming":  func(s middleware.SwitchStatus) bool { return s.Warmed > 30 },
		"moving":   func(s middleware.SwitchStatus) bool { return s.Moved > 30 },
		"draining": func(s middleware.SwitchStatus) bool { return s.Phase == middleware.SwitchDraining },
	} {
		switchTest(t, "the old one dies while "+phase, func(t *testing.T) {
			r := newSwitchRig(t, 80)
			target := r.sibling()
			r.start(switchTo(target))
			r.await(reached)
			r.old.Stop()
			if s := r.await(switchEnded); s.Phase != middleware.SwitchDone {
				t.Errorf("status = %+v", s)
			}
			r.expect(target, 1, 5*time.Second)
		})
		switchTest(t, "the target dies while "+phase, func(t *testing.T) {
			r := newSwitchRig(t, 80)
			target := r.sibling()
			r.start(switchTo(target))
			r.await(reached)
			target.Stop()
			if s := r.await(switchEnded); s.Phase != middleware.SwitchFailed || s.MayStop {
				t.Errorf("status = %+v", s)
			}
			r.expect(r.old, 2, 6*time.Second)
		})
	}
	switchTest(t, "the target restarts empty while warming", func(t *testing.T) {
		r := newSwitchRig(t, 80)
		target := r.sibling()
		r.start(switchTo(target))
		r.await(func(s middleware.SwitchStatus) bool { return s.Warmed > 40 })
		target.Stop()
		time.Sleep(time.Second)
		target.Start(sim.StorageLost)
		r.await(switchEnded)
		r.expect(target, 1, 250*time.Millisecond)
	})
}

func TestReplicasThatMoveAtDifferentTimesSendNobodyBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old := sim.New(sim.Options{Secret: switchSecret, Snapshot: sim.Snapshot{Time: 50 * time.Millisecond}})
		r := &switchRig{t: t, old: old, shapes: sim.Shapes("todos", 50)}
		r.own(old)
		var (
			gates  [3]*middleware.Gate
			fronts [3]http.Handler
			ready  sync.WaitGroup
		)
		for i := range gates {
			gates[i], fronts[i] = switchGate(t, old)
		}
		r.front = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { fronts[rand.N(3)].ServeHTTP(w, req) })
		clients := old.SeedShapes(r.shapes...)
		for i := range 20 {
			clients[i].Subsets = 300 * time.Millisecond
		}
		r.follow(clients)
		for i, c := range sim.Newcomers(sim.Shapes("notes", 100)...) {
			c.Join = time.Duration(i) * 100 * time.Millisecond
			r.crowd.Add(c)
		}

		target := r.sibling()
		ready.Add(len(gates))
		for i, gate := range gates {
			opts := switchTo(target)
			opts.Commit = func(context.Context) error {
				ready.Done()
				ready.Wait()
				time.Sleep(time.Duration(i) * 2 * time.Second)
				return nil
			}
			if err := gate.StartSwitch(t.Context(), opts); err != nil {
				t.Fatal(err)
			}
		}
		for _, gate := range gates {
			awaitSwitch(t, gate, func(s middleware.SwitchStatus) bool { return s.MayStop })
		}
		old.Stop()
		time.Sleep(10 * time.Second)
		r.expect(target, 1, 500*time.Millisecond)
	})
}

func TestResumedSwitchKeepsEachClientWhereItIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old := sim.New(sim.Options{Secret: switchSecret})
		r := &switchRig{t: t, old: old, shapes: sim.Shapes("todos", 100)}
		target := r.own(old).Sibling()
		r.own(target)
		r.gate, r.front = switchGate(t, old)
		clients := append(old.SeedShapes(r.shapes...)[:50], target.SeedShapes(r.shapes...)[50:]...)
		opts := switchTo(target)
		opts.Resume = true
		r.start(opts)
		r.follow(clients)
		r.await(switchEnded)
		r.expect(target, 0, 250*time.Millisecond) // the 409s came before the mark
		if got := target.Stats().Downloads; got != 50 {
			t.Errorf("%d clients fetched again, want the 50 that had not moved", got)
		}
	})
}

func TestOnlyALogReadGetsTheSwitchs409(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newSwitchRig(t, 160)
		c := r.old.Seed("notes")[0]
		query := fmt.Sprintf("table=notes&offset=%s&handle=%s&secret=%s", c.Offset, c.Handle, switchSecret)
		poll := make(chan *httptest.ResponseRecorder, 1)
		go func() { poll <- switchGet(r.front, query+"&live=true") }()
		time.Sleep(time.Second)
		r.mustSwitch(switchTo(r.sibling()))
		if w := <-poll; w.Code != http.StatusConflict || w.Header().Get("Cache-Control") != "no-store" {
			t.Errorf("the poll got %d with %v, want a 409 that is not stored", w.Code, w.Header())
		}
		if w := switchGet(r.front, query+"&subset__where=true"); w.Code != http.StatusOK || w.Header().Get("Electric-Handle") != c.Handle {
			t.Errorf("while the old instance lives, a subset got %d with %v", w.Code, w.Header())
		}
		r.old.Stop()
		if w := switchGet(r.front, query+"&subset__where=true"); w.Code != http.StatusConflict {
			t.Errorf("once it has stopped, a subset got %d", w.Code)
		}
	})
}

func TestSwitchEndsStreamsBetweenEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newSwitchRig(t, 0)
		c := r.old.Seed("notes")[0]
		query := fmt.Sprintf("table=notes&offset=%s&handle=%s&live=true&live_sse=true&secret=%s", c.Offset, c.Handle, switchSecret)
		stream := make(chan *httptest.ResponseRecorder, 1)
		go func() { stream <- switchGet(r.front, query) }()
		time.Sleep(time.Second)
		r.old.Change("notes")
		target, began := r.sibling(), time.Now()
		r.mustSwitch(switchTo(target))
		if w := <-stream; !strings.HasSuffix(w.Body.String(), "\n\n") || time.Since(began) > 3*time.Second || !target.Ready("notes") {
			t.Errorf("after %v the stream ended as %q; warm: %v", time.Since(began), w.Body, target.Ready("notes"))
		}
	})
}

func TestSwitchWarmsRecordedShapesWithAClientsSecret(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newSwitchRig(t, 10)
		target := r.sibling()
		target.SetSnapshots(func(s sim.Shape) sim.Snapshot { return sim.Snapshot{Reject: s.Table == "dropped"} })
		opts := switchTo(target)
		opts.Recorded = func(context.Context) iter.Seq[*http.Request] {
			return slices.Values([]*http.Request{
				httptest.NewRequest(http.MethodGet, "/v1/shape?offset=now&table=dropped", nil),
				httptest.NewRequest(http.MethodGet, "/v1/shape?offset=now&table=away", nil),
			})
		}
		r.mustSwitch(opts)
		if !target.Ready("away") {
			t.Error("the recorded shape is not warm")
		}
	})
}

func TestPlainSwitchLetsRequestsFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		named := func(name string) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Query().Has("live") {
					time.Sleep(10 * time.Second)
				}
				_, _ = io.WriteString(w, name)
			})
		}
		gate, err := middleware.New(middleware.Options{Protocol: protocol.DurableStreams()})
		if err != nil {
			t.Fatal(err)
		}
		front, slow := gate.Handler(named("old")), make(chan string, 1)
		go func() { slow <- switchGet(front, "offset=1&live=long-poll").Body.String() }()
		synctest.Wait()
		if err := gate.StartSwitch(t.Context(), middleware.SwitchOptions{To: named("new")}); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Second)
		if got, s := switchGet(front, "").Body.String(), gate.SwitchStatus(); got != "new" || s.MayStop || s.Remaining != 1 {
			t.Errorf("during the swap a request went to %q, and the status is %+v", got, s)
		}
		if s, got := awaitSwitch(t, gate, switchEnded), <-slow; !s.MayStop || got != "old" {
			t.Errorf("the request in flight got %q, and the status is %+v", got, s)
		}
	})
}

func switchGet(h http.Handler, query string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/v1/shape?"+query, nil))
	return w
}
