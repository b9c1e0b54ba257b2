package middleware

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"iter"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware/internal/handover"
	"github.com/gatekeeper/gatekeeper/protocol"
)

const (
	// markHeader carries a switch's ID on the requests that it sends. If one of them
	// arrives at the gate, the target leads back here.
	markHeader = "Gatekeeper-Switch"

	// After a switch the gate goes on steering, for subset requests that must stay
	// on the old instance and for 409s that must not be stored. It looks this often
	// whether it may stop, and does so after lingerLimit in any case.
	lingerEvery = 5 * time.Second
	lingerLimit = time.Hour
)

// switches holds a gate's latest switch.
type switches struct {
	mu     sync.Mutex // orders the start of a switch with the last steps of the one before
	latest atomic.Pointer[switchover]
}

// A switchover is the gate's side of one switch.
type switchover struct {
	*handover.Switch
	gate  *Gate
	id    string
	sides [2]*switchSide
	// secret is one that the target has accepted, for as long as the switch lasts.
	secret atomic.Pointer[string]

	retired *instance // that which no longer serves, until it is closed
}

func (g *Gate) latestSwitch() *handover.Switch {
	if s := g.switches.latest.Load(); s != nil {
		return s.Switch
	}
	return nil
}

func (g *Gate) startSwitch(ctx context.Context, opts SwitchOptions) (*handover.Switch, error) {
	g.switches.mu.Lock()
	defer g.switches.mu.Unlock()
	last := g.switches.latest.Load()
	switch {
	case opts.To == nil:
		return nil, errors.New("middleware: option To is required")
	case g.opts.DryRun:
		return nil, errors.New("a gate in a dry run holds no request, so it cannot switch")
	case g.draining.Err() != nil:
		return nil, handover.ErrStopped
	case last != nil && last.Status().Phase.Active():
		return nil, ErrSwitching
	case last != nil:
		<-last.Done()
		last.retire()
	}

	s := &switchover{gate: g, id: cmp.Or(opts.ID, rand.Text())}
	s.sides = [2]*switchSide{handover.Old: {instance: g.current()}, handover.Target: s.openTarget(opts)}
	s.Switch = handover.New(ctx, handover.Options{
		Gate: s, Old: s.sides[handover.Old], Target: s.sides[handover.Target],
		Handles: g.opts.Exists == nil && !g.opts.DryRun && g.opts.Protocol.Check("", "handle") != "",
		Force:   opts.Force, Resume: opts.Resume, Commit: opts.Commit, Recorded: s.recorded(opts.Recorded),
	})
	g.switches.latest.Store(s)
	g.steer(s.choose)

	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(g.draining, func() { cancel(handover.ErrStopped) })
	go func() {
		defer cancel(nil)
		defer stop()
		s.Run(ctx)
	}()
	return s.Switch, nil
}

func (s *switchover) choose(r *request) *instance {
	if r.steering.settled && r.shape.Kind != protocol.Subset && !r.shape.Fresh {
		return r.steering.current
	}
	return s.sides[s.Route(handover.Request{
		Request:  r.shape,
		Looped:   r.in.Header.Get(markHeader) == s.id,
		Template: func() handover.Template { return s.template(r) },
	})].instance
}

// InFlight implements [handover.Gate].
func (s *switchover) InFlight() iter.Seq[handover.Request] {
	return func(yield func(handover.Request) bool) {
		for _, a := range s.gate.holders.All() {
			r := handover.Request{Request: a.request.shape, Recall: a.recall, Template: func() (t handover.Template) {
				a.whileOpen(func() { t = s.template(a.request) })
				return t
			}}
			if a.instance == s.sides[handover.Target].instance {
				r.Side = handover.Target
			}
			if !a.request.own && !yield(r) {
				return
			}
		}
	}
}

// Wake implements [handover.Gate].
func (s *switchover) Wake() { s.gate.wake() }

// Promote implements [handover.Gate].
func (s *switchover) Promote(side handover.Side) { s.gate.promote(s.sides[side].instance) }

// Settle implements [handover.Gate].
func (s *switchover) Settle(side handover.Side) {
	s.secret.Store(nil)
	s.Promote(side)
	s.gate.resteer(func(st *steering) { st.settled = true })
	s.retired = s.sides[handover.Old+handover.Target-side].instance
	time.AfterFunc(lingerEvery, s.linger)
}

func (s *switchover) linger() {
	s.gate.switches.mu.Lock()
	defer s.gate.switches.mu.Unlock()
	switch status := s.Status(); {
	case s.retired == nil:
	case status.Phase != handover.Done, status.Mode != handover.Separate, time.Since(status.Ended) >= lingerLimit,
		s.retired.State().Health != protocol.Up, s.gate.draining.Err() != nil:
		s.retire()
	default:
		s.retired.Refresh(0)
		time.AfterFunc(lingerEvery, s.linger)
	}
}

// retire ends all that is left of the switch.
func (s *switchover) retire() {
	if s.retired == nil {
		return
	}
	s.gate.steer(nil)
	now, cancel := context.WithCancel(context.Background())
	cancel() // its last health check is called off, and need not be waited for
	s.retired.close(now)
	s.retired = nil
}

// recorded turns the host's list of requests into the switch's.
func (s *switchover) recorded(list func(context.Context) iter.Seq[*http.Request]) func(context.Context) iter.Seq[handover.Request] {
	if list == nil {
		return nil
	}
	return func(ctx context.Context) iter.Seq[handover.Request] {
		return func(yield func(handover.Request) bool) {
			for in := range list(ctx) {
				r := s.gate.newRequest(nil, nil, s.withSecret(in))
				if !yield(handover.Request{Request: r.shape, Template: func() handover.Template { return s.template(r) }}) {
					return
				}
			}
		}
	}
}
