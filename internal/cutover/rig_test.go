package cutover

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/store"
	"github.com/gatekeeper/gatekeeper/middleware"
)

const (
	blue   = "http://blue"
	green  = "http://green"
	shapes = 100
)

// A rig is replicas on blue that share their records, with clients that go to any.
type rig struct {
	t         *testing.T
	instances map[string]*sim.Electric
	crowd     *sim.Crowd

	mu       sync.Mutex
	replicas []*replica
	record   store.Switch
	rows     map[string]row
}

type row struct {
	store.Replica
	at time.Time
}

type replica struct {
	*Controller
	rig     *rig
	handler http.Handler
	// cutOff keeps it from the records, and blind from green.
	cutOff, blind atomic.Bool
}

func newRig(t *testing.T, replicas int) *rig {
	old := sim.New(sim.Options{Snapshot: sim.Snapshot{Time: 400 * time.Millisecond}})
	r := &rig{t: t, instances: map[string]*sim.Electric{blue: old, green: old.Sibling()}, rows: make(map[string]row)}
	t.Cleanup(func() {
		for _, e := range r.instances {
			e.Stop()
		}
		time.Sleep(time.Minute)
	})
	for range replicas {
		r.join()
	}
	balancer := http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.mu.Lock()
		next := r.replicas[rand.N(len(r.replicas))]
		r.mu.Unlock()
		next.handler.ServeHTTP(w, req)
	})
	r.crowd = sim.NewCrowd(sim.CrowdOptions{URL: "http://gate", Transport: sim.Transport(balancer), KeepRows: true},
		old.SeedShapes(sim.Shapes("todos", shapes)...))
	t.Cleanup(r.crowd.Close)
	time.Sleep(2 * time.Second)
	return r
}

type fakeProxy struct{ http.HandlerFunc }

func (fakeProxy) Close() {}

func (r *rig) join(before ...func(*replica)) *replica {
	rep := &replica{rig: r}
	for _, f := range before {
		f(rep)
	}
	configured, err := url.Parse(blue)
	r.must(err)
	rep.Controller, err = New(Options{
		Configured: configured, Setting: "URL", Parse: url.Parse, Logger: slog.New(slog.DiscardHandler),
		Connect: func(u *url.URL) (Proxy, error) {
			next := sim.Delay(r.instances[u.String()], 10*time.Millisecond)
			return fakeProxy{func(w http.ResponseWriter, req *http.Request) {
				if rep.blind.Load() && u.String() == green {
					middleware.Report(req.Context(), middleware.Unreachable)
					w.WriteHeader(http.StatusBadGateway)
					return
				}
				next.ServeHTTP(w, req)
			}}, nil
		},
	})
	r.must(err)
	gate, err := middleware.New(middleware.Options{Health: rep.First()})
	r.must(err)
	rep.records, rep.handler = rep, gate.Handler(rep.First())
	r.must(rep.Start(r.t.Context(), Parts{Gate: gate}))
	r.t.Cleanup(rep.stopGate)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.replicas = append(r.replicas, rep)
	return rep
}

// avoid takes a replica out of the balancer, unless it is the last.
func (r *rig) avoid(rep *replica) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if others := slices.DeleteFunc(slices.Clone(r.replicas), func(o *replica) bool { return o == rep }); len(others) > 0 {
		r.replicas = others
	}
}

func (rep *replica) stopGate() {
	rep.rig.avoid(rep)
	rep.rig.must(rep.parts.Gate.Drain(context.Background()))
	rep.Close()
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (rep *replica) await(done func(Status) bool) Status {
	rep.rig.t.Helper()
	for began := time.Now(); !done(rep.Status()); time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > 3*time.Minute {
			rep.rig.t.Fatalf("the status is still %+v", rep.Status())
		}
	}
	return rep.Status()
}

func ended(s Status) bool { return !s.Phase.Active() }

// expectOn makes sure that all replicas and clients end up on one instance.
func (r *rig) expectOn(name string, refetches int) {
	r.t.Helper()
	time.Sleep(25 * time.Second)
	on := r.instances[name]
	on.Change("todos")
	time.Sleep(2 * time.Second)
	for i, rep := range r.replicas {
		if got := rep.Upstream().String(); got != name {
			r.t.Errorf("replica %d serves from %s, want %s", i, got, name)
		}
	}
	if got := on.Stats().Parked; got != shapes {
		r.t.Errorf("%s has %d polls, want %d", name, got, shapes)
	}
	for _, c := range r.crowd.Clients() {
		if c.Fatal != nil || c.Refetches > refetches || !slices.Equal(c.Rows, on.Rows(c.Shape)) {
			r.t.Fatalf("a client has %+v, want the right rows after at most %d refetches", c, refetches)
		}
	}
}

var errCutOff = errors.New("cut off")

func (rep *replica) use(f func(*rig) error) error {
	if rep.cutOff.Load() {
		return errCutOff
	}
	rep.rig.mu.Lock()
	defer rep.rig.mu.Unlock()
	return f(rep.rig)
}

func (rep *replica) Switch(context.Context) (record store.Switch, replicas []store.Replica, err error) {
	err = rep.use(func(r *rig) error {
		record = r.record
		for _, id := range slices.Sorted(maps.Keys(r.rows)) {
			row := r.rows[id]
			row.Lost = time.Since(row.at) > store.ReplicaLease
			replicas = append(replicas, row.Replica)
		}
		return nil
	})
	return record, replicas, err
}

func (rep *replica) SaveSwitch(_ context.Context, next store.Switch) (store.Switch, error) {
	err := rep.use(func(r *rig) error {
		if next.Version != r.record.Version {
			return store.ErrConflict
		}
		next.Version++
		r.record = next
		return nil
	})
	return next, err
}

func (rep *replica) Report(_ context.Context, own store.Replica) error {
	return rep.use(func(r *rig) error {
		r.rows[own.ID] = row{own, time.Now()}
		return nil
	})
}

func (rep *replica) Leave(_ context.Context, id string) error {
	return rep.use(func(r *rig) error {
		delete(r.rows, id)
		return nil
	})
}
