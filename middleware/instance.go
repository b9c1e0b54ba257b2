package middleware

import (
	"context"
	"math"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware/internal/upstream"
	"github.com/gatekeeper/gatekeeper/protocol"
	"github.com/gatekeeper/gatekeeper/shapecache"
)

// never is an age that no health check reaches.
const never = time.Duration(math.MaxInt64)

// An instance is one running copy of the upstream: what is believed of it, and the
// creations that wait for it. A gate has one, and two during a switch.
type instance struct {
	*upstream.Upstream
	gate    *Gate
	next    http.Handler // nil: the handler that the request's route has
	initial *admission.Bucket
	flights shapecache.Flights

	idleCreations idleSet

	mu         sync.Mutex
	quickest   time.Duration // of the recent creations
	quickestAt time.Time
}

// newInstance opens an instance, under the gate's limits. It is sent requests once
// it has been steered to or promoted.
func (g *Gate) newInstance(next, health http.Handler) *instance {
	i := &instance{gate: g, next: next, initial: admission.NewBucket(admission.Settings{})}
	i.Upstream = upstream.New(g.opts.Protocol, i.changed)
	i.SetTarget(g.healthTarget(health))
	g.change(func(s *state) []ChangeKind {
		s.instances = append(slices.Clone(s.instances), i)
		return nil
	})
	return i
}

// close ends the instance's health checks. Requests that it serves go on.
func (i *instance) close(ctx context.Context) {
	i.gate.change(func(s *state) []ChangeKind {
		s.instances = slices.DeleteFunc(slices.Clone(s.instances), func(other *instance) bool { return other == i })
		return nil
	})
	i.Close(ctx)
}

func (i *instance) handler(r *request) http.Handler {
	if i.next != nil {
		return i.next
	}
	return r.next
}

// bucket returns the bucket of a class. Only creations are limited by instance.
func (i *instance) bucket(class admission.Class) *admission.Bucket {
	switch class {
	case admission.Initial:
		return i.initial
	case admission.Subset:
		return i.gate.subset
	default:
		return i.gate.existing
	}
}

func (i *instance) changed(before, after upstream.State) {
	wasReadOnly := before.Health == protocol.ReadOnly && after.Health != protocol.ReadOnly
	i.gate.change(func(*state) (kinds []ChangeKind) {
		if i != i.gate.current() {
			return nil
		}
		if after.Health != before.Health {
			kinds = append(kinds, UpstreamChanged)
		}
		if after.Epoch != before.Epoch {
			kinds = append(kinds, EpochChanged)
		}
		return kinds
	})
	if wasReadOnly || !after.Doubted.Equal(before.Doubted) {
		i.initial.Reset()
	}
	switch {
	case wasReadOnly: // even if it is down, it may have become active first
		i.recallPolls()
	case after.Drops != before.Drops && i.restarted(after.Drops):
		i.Restarted(after.Drops)
		i.recallPolls()
	}
}

// congested is called when a creation has to wait. If that is for the adaptive
// limit, the cause may be an upstream that is read-only.
func (i *instance) congested() {
	if s := i.gate.state.Load().settings(admission.Initial, false); s.Floor < s.Limit {
		i.Refresh(s.Target)
	}
}

// A steering says which instance serves a request. It is never modified.
type steering struct {
	current *instance
	choose  func(*request) *instance // nil: the current one
	settled bool                     // the switch is over, and choose only sees to its stragglers
	// ctx ends when the steering is replaced, and when the gate drains. Its cause
	// is what ends the waits that began under it.
	ctx    context.Context
	cancel context.CancelCauseFunc
}

func (s *steering) switching() bool { return s.choose != nil && !s.settled }

func (g *Gate) current() *instance { return g.steering.Load().current }

// steer has choose pick the instance at each turn of each request, on the request's
// goroutine, until it is called with nil. Like promote and wake, it sends every
// request that waits round the loop.
func (g *Gate) steer(choose func(*request) *instance) {
	g.resteer(func(s *steering) { s.choose, s.settled = choose, false })
}

// promote makes i the instance that serves by default, and that Status describes.
// That starts no epoch, since nothing is lost by it.
func (g *Gate) promote(i *instance) {
	last := g.current()
	if last != nil && last != i {
		i.Succeed(last.State())
	}
	g.resteer(func(s *steering) { s.current = i })
	if last != nil && last.State().Health != i.State().Health {
		g.announce(UpstreamChanged)
	}
}

func (g *Gate) wake() { g.resteer(func(*steering) {}) }

func (g *Gate) resteer(edit func(*steering)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	old := g.steering.Load()
	s := *old
	edit(&s)
	s.ctx, s.cancel = context.WithCancelCause(g.draining)
	g.steering.Store(&s)
	if old.cancel != nil {
		old.cancel(errWoken)
	}
}

func (r *request) chooseInstance() {
	last := r.instance
	switch r.steering = r.gate.steering.Load(); {
	case r.own:
	case r.steering.choose != nil:
		r.instance = r.steering.choose(r)
	default:
		r.instance = r.steering.current
	}
	if r.instance != last {
		r.confirmed, r.need, r.retries, r.landings = false, upstream.Need{}, 0, 0
	}
}

// steered reports whether the instance may have changed during the request's turn.
func (r *request) steered() bool { return r.steering != r.gate.steering.Load() }

// recall calls off a poll that is parked, which then takes another turn without its
// client noticing. It ends a stream where its client can resume.
func (a *attempt) recall() {
	if !a.request.shape.Lasting || a.bid != nil || !a.writer.EndSilent(string(CutRecalled)) {
		a.writer.EndStream(string(CutRecalled))
	}
}
