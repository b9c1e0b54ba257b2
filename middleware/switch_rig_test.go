package middleware_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/middleware"
)

const switchSecret = "open-sesame"

// A switchRig is a gate before a simulated Electric, with clients that follow
// shapes which each get a write a second.
type switchRig struct {
	t      *testing.T
	gate   *middleware.Gate
	front  http.Handler
	old    *sim.Electric
	shapes []sim.Shape
	crowd  *sim.Crowd

	stopWriting func()
}

func switchTest(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func newSwitchRig(t *testing.T, shapes int, change ...func(*sim.Client)) *switchRig {
	old := sim.New(sim.Options{Secret: switchSecret, Snapshot: sim.Snapshot{Time: 250 * time.Millisecond}})
	t.Cleanup(old.Stop)
	r := &switchRig{t: t, old: old, shapes: sim.Shapes("todos", shapes)}
	r.gate, r.front = switchGate(t, old)
	clients := old.SeedShapes(r.shapes...)
	for i := range clients {
		for _, f := range change {
			f(&clients[i])
		}
	}
	r.follow(clients)
	return r
}

// switchProxy reports a stopped instance as the proxy does.
func switchProxy(upstream http.Handler, roundTrip time.Duration) http.Handler {
	far := sim.Delay(upstream, roundTrip)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			if p := recover(); p != nil && (r.Context().Err() != nil || !middleware.Report(r.Context(), middleware.Unreachable)) {
				panic(p)
			}
		}()
		far.ServeHTTP(w, r)
	})
}

func switchGate(t *testing.T, upstream http.Handler) (*middleware.Gate, http.Handler) {
	next := switchProxy(upstream, 10*time.Millisecond)
	gate, err := middleware.New(middleware.Options{Health: next})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := gate.Drain(context.Background()); err != nil {
			t.Error(err)
		}
		time.Sleep(time.Minute) // for what the simulator still has in hand
	})
	return gate, gate.Handler(next)
}

func (r *switchRig) follow(clients []sim.Client) {
	front := http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { r.front.ServeHTTP(w, req) })
	r.crowd = sim.NewCrowd(sim.CrowdOptions{URL: "http://gate", Transport: sim.Transport(front), Secret: switchSecret, KeepRows: true}, clients)
	r.t.Cleanup(r.crowd.Close)

	ctx, cancel := context.WithCancel(context.Background())
	var writing sync.WaitGroup
	writing.Go(func() {
		for i := 0; pause.For(ctx, 100*time.Millisecond) == nil; i++ {
			for j := i % 10; j < len(r.shapes); j += 10 {
				r.old.Write(r.shapes[j])
			}
		}
	})
	r.stopWriting = func() { cancel(); writing.Wait() }
	r.t.Cleanup(r.stopWriting)
	time.Sleep(time.Second)
	r.crowd.Mark()
}

// sibling returns an instance with storage of its own.
func (r *switchRig) sibling() *sim.Electric { return r.own(r.old.Sibling()) }

func (r *switchRig) own(e *sim.Electric) *sim.Electric {
	r.t.Cleanup(e.Stop)
	return e
}

func switchTo(target http.Handler) middleware.SwitchOptions {
	return middleware.SwitchOptions{To: switchProxy(target, 10*time.Millisecond)}
}

func (r *switchRig) mustSwitch(opts middleware.SwitchOptions) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), 10*time.Minute)
	defer cancel()
	if err := r.gate.Switch(ctx, opts); err != nil {
		r.t.Fatalf("Switch = %v; status %+v", err, r.gate.SwitchStatus())
	}
}

func (r *switchRig) start(opts middleware.SwitchOptions) {
	r.t.Helper()
	if err := r.gate.StartSwitch(r.t.Context(), opts); err != nil {
		r.t.Fatal(err)
	}
}

// mustRefuse makes sure that a switch fails for this cause, and that no client notices.
func (r *switchRig) mustRefuse(opts middleware.SwitchOptions, cause string) {
	r.t.Helper()
	began := time.Now()
	err := r.gate.Switch(r.t.Context(), opts)
	problem, ok := errors.AsType[*middleware.SwitchError](err)
	if !ok || !strings.Contains(problem.Cause, cause) || problem.Cure == "" || strings.Contains(err.Error(), switchSecret) {
		r.t.Fatalf("Switch = %v, want a cause with %q and a cure", err, cause)
	}
	if took := time.Since(began); took > 15*time.Second {
		r.t.Errorf("the refusal took %v", took)
	}
	r.expect(r.old, 0, 100*time.Millisecond)
}

func (r *switchRig) await(done func(middleware.SwitchStatus) bool) middleware.SwitchStatus {
	r.t.Helper()
	return awaitSwitch(r.t, r.gate, done)
}

func awaitSwitch(t *testing.T, gate *middleware.Gate, done func(middleware.SwitchStatus) bool) middleware.SwitchStatus {
	t.Helper()
	for began := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		status := gate.SwitchStatus()
		if done(status) {
			return status
		}
		if time.Since(began) > 5*time.Minute {
			t.Fatalf("the switch is still at %+v", status)
		}
	}
}

func switchEnded(s middleware.SwitchStatus) bool { return !s.Phase.Active() }

// expect stops the writes, and makes sure that all clients end up on one instance
// with the right rows, having seen no error and at most so many 409s and so much lag.
func (r *switchRig) expect(on *sim.Electric, refetches int, lag time.Duration) {
	r.t.Helper()
	time.Sleep(lag + time.Second)
	r.stopWriting()
	time.Sleep(2 * time.Second)
	if stats := r.crowd.Stats(); stats.Errors+stats.Fatal+stats.Stale > 0 {
		r.t.Errorf("the clients saw %+v, want no error and no expired handle", stats)
	}
	for _, c := range r.crowd.Clients() {
		if right := slices.Equal(c.Rows, on.Rows(c.Shape)); !right || c.Refetches > refetches || c.Lag > lag {
			r.t.Fatalf("a client of %v has the right rows: %v, %d refetches and a lag of %v; want at most %d and %v",
				c.Shape, right, c.Refetches, c.Lag, refetches, lag)
		}
	}
	if got, want := on.Stats(), r.crowd.Stats().Clients; got.Parked+got.Busy < want*9/10 || got.Failed > 0 {
		r.t.Errorf("the instance has %+v, want %d clients parked and no failed snapshot", got, want)
	}
}
