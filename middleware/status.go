package middleware

import (
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/protocol"
	"github.com/gatekeeper/gatekeeper/shapecache"
)

// Status is the state of a gate.
type Status struct {
	// Name is [Options.Name].
	Name   string
	Limits admission.Limits
	// Classes is indexed by [admission.Class].
	Classes []ClassStatus
	// Shapes counts the resources that are ready, and Doubted those that were before
	// a fault and have not been checked since. Checks counts the checks under way.
	Shapes, Doubted, Checks int
	// Epoch counts the times that the upstream has been found to have lost resources.
	Epoch         uint64
	EpochStarted  time.Time
	EpochCause    EpochCause // empty in epoch 0
	Upstream      protocol.Health
	UpstreamSince time.Time

	Paused, Draining, DryRun bool
}

// ClassStatus is the state of one class.
type ClassStatus struct {
	Class admission.Class
	// Limit is the class's limit, or this gate's share of it.
	Limit int
	InUse int
	// Window is the adaptive limit, and Pending counts the permits under it,
	// which still wait for headers. Both are zero but for the initial class.
	Window, Pending int
	// Waiters counts the clients' requests that are queued for a permit or held
	// for the upstream, and Background those that were marked by [Background].
	Waiters, Background int
	// Followers wait for another request's creation, or for a lookup.
	Followers int
	// Returning counts the refused requests that are due back.
	Returning int
	// Rate is how many permits a second the class serves when it is busy.
	Rate float64
}

// A State is what a gate believes of a resource.
type State = shapecache.State

// A resource is [Doubted] from a fault until it has been checked.
const (
	Unknown = shapecache.Unknown
	Doubted = shapecache.Doubted
	Ready   = shapecache.Ready
)

// A Belief is what a gate believes of one resource.
type Belief struct {
	State State
	// Confirmed is when an answer last showed it to exist, to within a second.
	Confirmed time.Time
	Epoch     uint64
	Upstream  protocol.Health
	// Switching says that another instance may serve it.
	Switching bool

	entry shapecache.Entry
}

// Has reports whether the resource is ready or doubted under handle.
func (b Belief) Has(handle string) bool { return b.entry.Has(handle) }

// Belief returns what the gate believes of the resource with that key. It is cheap,
// and calls nothing of the host's. With [Options.Exists] it tells only what was
// found lately.
func (g *Gate) Belief(key protocol.Key) Belief {
	steering := g.steering.Load()
	e, s := steering.current.Resolve(key), steering.current.State()
	return Belief{State: e.State(), Confirmed: e.Confirmed(), Epoch: s.Epoch, Upstream: s.Health, Switching: steering.switching(), entry: e}
}

// Status returns the gate's state. Its cost does not grow with the load.
func (g *Gate) Status() Status {
	s, current := g.state.Load(), g.current()
	u := current.State()
	status := Status{
		Name: g.opts.Name, Limits: s.limits,
		Shapes: current.Count(Ready), Doubted: current.Count(Doubted), Checks: current.Checks.Out(),
		Epoch: u.Epoch, EpochStarted: u.EpochStarted, EpochCause: EpochCause(u.EpochCause),
		Upstream: u.Health, UpstreamSince: u.Since,
		Paused: s.paused, Draining: g.draining.Err() != nil, DryRun: g.opts.DryRun,
	}
	for _, class := range admission.Classes() {
		b := current.bucket(class).Stats()
		c := ClassStatus{Class: class, Limit: s.allowance(class).Limit, Window: b.Window, Rate: b.Rate}
		c.add(b)
		status.Classes = append(status.Classes, c)
	}

	initial := &status.Classes[admission.Initial]
	for _, i := range s.instances {
		if i != current {
			initial.add(i.initial.Stats())
		}
		initial.Waiters += i.Waiters()
		initial.Followers += i.flights.Followers()
	}
	if h, ok := g.resolver.(*hosted); ok {
		initial.Followers += h.waiting()
	}
	return status
}

func (c *ClassStatus) add(b admission.Stats) {
	c.InUse += b.InUse
	c.Pending += b.Pending
	c.Waiters += b.Waiters
	c.Background += b.Background
	c.Returning += b.Returning
}

// Kinds says who waits for what: up to 100 kinds of resource that are being created,
// waited for or failing, the busiest first.
func (g *Gate) Kinds() (kinds []admission.KindStats) {
	for _, i := range g.state.Load().instances {
		kinds = append(kinds, i.initial.Kinds()...)
	}
	return kinds
}

// LimitedTables returns the demand for each table that has a limit.
func (g *Gate) LimitedTables() map[string]admission.TableStats {
	tables := make(map[string]admission.TableStats)
	for _, i := range g.state.Load().instances {
		for name, t := range i.initial.LimitedTables() {
			tables[name] = admission.TableStats{Taken: tables[name].Taken + t.Taken, Waiting: tables[name].Waiting + t.Waiting}
		}
	}
	return tables
}
