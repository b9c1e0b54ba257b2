package handover

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/gatekeeper/gatekeeper/protocol"
)

const (
	// stepEvery is the pace of the loop, unless a step takes over a quarter of that.
	stepEvery = 25 * time.Millisecond
	// sweepEvery is the pace of sweeps while no client is to move.
	sweepEvery = 500 * time.Millisecond
	// listenFor is how long it takes to meet the clients that are between requests.
	listenFor = time.Second
	// resumeFor is the same after a restart, from which clients have to come back.
	resumeFor = 10 * time.Second
	// lateLimit is how long into the move a shape that was not in use before is
	// still warmed before its turn.
	lateLimit = 30 * time.Second
	// gatherFor is how long warming goes on after a failure, to report others too.
	gatherFor = 2 * time.Second
	// warmRounds is how many rounds of warming come before the commit, at most.
	warmRounds = 2
	// quietFor is how long the old instance must be without a request to be idle.
	quietFor = 500 * time.Millisecond
	// drainLimit bounds the wait for the old instance's last requests.
	drainLimit = 2 * time.Minute
)

// Run carries the switch through, and returns when it has ended. The end of ctx
// fails it, and sends all clients back, unless its cause is [ErrStopped]. Call Run
// once, after the gate has begun to ask [Switch.Route].
func (s *Switch) Run(ctx context.Context) {
	defer s.tasks.Wait() // last, since a creation that has begun is seen to its end
	defer close(s.done)
	defer s.release()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	s.tasks.Go(func() { poll(ctx, s.opts.Old) })
	s.tasks.Go(func() {
		if s.opts.Resume || s.examine(ctx) {
			poll(ctx, s.opts.Target)
		}
	})
	s.opts.Gate.Wake()

	s.step(ctx)
	for timer := time.NewTimer(stepEvery); s.phase().Active(); {
		select {
		case <-timer.C:
			start := time.Now()
			s.step(ctx)
			timer.Reset(min(max(stepEvery, 4*time.Since(start)), sweepEvery))
		case result := <-s.aborts:
			result <- s.abort()
		case <-ctx.Done():
			problem, _ := errors.AsType[*Problem](context.Cause(ctx))
			if s.end(Failed, cmp.Or(problem, calledOff)); problem == ErrStopped {
				return
			}
		}
	}
	s.opts.Gate.Settle(targetIf(s.phase() == Done))
	s.sweep()
}

func (s *Switch) step(ctx context.Context) {
	oldChanged, targetChanged := s.old.update(), s.target.update()
	if targetChanged && s.target.health == protocol.Up {
		s.locked(func() { s.shapes.forgetWarm() })
	}
	if oldChanged || targetChanged {
		s.opts.Gate.Wake()
	}
	s.mu.Lock()
	phase, mode, age := s.status.Phase, s.status.Mode, time.Since(s.since)
	s.mu.Unlock()
	if oldChanged || targetChanged || phase == Moving || phase == Draining || time.Since(s.swept) >= sweepEvery {
		s.sweep()
	}
	s.startWarmers(ctx)

	if problem := s.verdict(phase, mode); problem != nil {
		s.end(Failed, problem)
		return
	}
	switch phase {
	case Warming:
		s.stepWarming(ctx)
	case Moving:
		s.stepMoving(age)
	case Standby:
		s.stepStandby()
	case Draining:
		s.stepDraining(age)
	}
}

// verdict returns why the switch cannot go on, if it cannot.
func (s *Switch) verdict(phase Phase, mode Mode) *Problem {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.refusal == loop, s.refusal != nil && !phase.Committed():
		return s.refusal
	case !s.failedAt.IsZero() && !phase.Committed() && (time.Since(s.failedAt) >= gatherFor || s.shapes.count[cold] == 0):
		return broken(s.shapes.failures)
	case phase == Checking, phase == Standby, mode == Shared && s.target.health == protocol.ReadOnly:
		return nil
	case s.target.lostFor(targetGrace):
		return lostTarget
	default:
		return nil
	}
}

func (s *Switch) stepWarming(ctx context.Context) {
	if s.decision == nil && s.warmEnough() {
		s.decision = s.decide(ctx)
	}
	if s.decision == nil {
		return
	}
	select {
	case <-s.decision.made:
	default:
		return
	}
	var problem *Problem
	switch err := s.decision.err; {
	case err == nil:
		s.commit()
	case ctx.Err() != nil: // whose cause says more
	case errors.As(err, &problem):
		s.end(Failed, problem)
	default:
		s.end(Failed, uncommitted(err))
	}
}

// warmEnough reports whether the switch is ready to commit, and if so marks it.
func (s *Switch) warmEnough() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch count := s.shapes.count; {
	case s.refusal != nil, !s.failedAt.IsZero(), s.target.health == protocol.Down:
		return false
	case s.status.Mode != Separate:
	case s.old.lostFor(oldGrace) && count[warm] > 0:
		// Nothing serves the clients meanwhile, so they may as well wait on the target.
	case time.Since(s.status.Started) < listenFor, s.recording:
		return false
	case s.shapes.advance() < warmRounds && count[cold] > 0:
		return false
	}
	s.stage = ready
	return true
}

// A decision is a call of [Options.Commit].
type decision struct {
	cancel func()
	made   chan struct{}
	err    error
}

func (s *Switch) decide(ctx context.Context) *decision {
	ctx, cancel := context.WithCancel(ctx)
	d := &decision{cancel: cancel, made: make(chan struct{})}
	s.tasks.Go(func() {
		defer close(d.made)
		defer cancel()
		if s.opts.Commit != nil {
			d.err = s.opts.Commit(ctx)
		}
	})
	return d
}

func (s *Switch) commit() {
	if s.Status().Mode == Shared {
		s.enter(Standby, moving)
	} else {
		s.enter(Moving, moving)
	}
}

func (s *Switch) abort() error {
	if d := s.decision; d != nil && s.phase() == Warming {
		d.cancel()
		if <-d.made; d.err == nil {
			s.commit()
		}
	}
	if !s.phase().Abortable() {
		return ErrCommitted
	}
	s.end(Aborted, nil)
	return nil
}

func (s *Switch) stepMoving(age time.Duration) {
	if s.target.health != protocol.Up {
		return
	}
	s.mu.Lock()
	s.turns.give(&s.shapes)
	count, plain := s.shapes.count, s.status.Mode == Plain
	s.mu.Unlock()
	over := count[cold]+count[warm]+len(s.turns) == 0 && (!s.opts.Resume || age >= resumeFor)
	if over || plain || s.old.lostFor(oldGrace) {
		s.drain()
	}
}

func (s *Switch) stepStandby() {
	if s.target.health == protocol.Up {
		// The target's polls were parked while it heard of no change.
		for r := range s.opts.Gate.InFlight() {
			if r.Side == Target && r.Lasting {
				r.Recall()
			}
		}
		s.drain()
		return
	}
	mayStop := s.target.health == protocol.ReadOnly
	s.locked(func() { s.status.MayStop = mayStop })
	if mayStop {
		s.release()
	}
}

func (s *Switch) drain() {
	s.opts.Gate.Promote(Target)
	s.enter(Draining, moved)
}

func (s *Switch) stepDraining(age time.Duration) {
	s.mu.Lock()
	remaining, quiet := s.status.Remaining, time.Since(s.lastOld) >= quietFor || age >= lateLimit
	s.mu.Unlock()
	switch {
	case s.target.health != protocol.Up:
	case remaining == 0 && quiet, s.old.health == protocol.Down && s.old.lostFor(oldGrace):
		s.end(Done, nil)
	case age >= drainLimit:
		s.end(Done, busy(remaining))
	}
}

// sweep recalls the polls and streams that are on the wrong instance, and counts
// the requests that the old one has.
func (s *Switch) sweep() {
	now, letFinish, remaining := time.Now(), !s.opts.Handles, 0
	for r := range s.opts.Gate.InFlight() {
		if r.Side == Old {
			remaining++
		}
		if letFinish {
			continue
		}
		if s.route(r) != r.Side && r.Lasting {
			r.Recall()
		}
		s.turns.observe(r, now)
	}
	s.turns.expire(now)
	s.swept = now
	s.locked(func() { s.status.Remaining = remaining })
}

func (s *Switch) phase() Phase {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.status.Phase
}

func (s *Switch) enter(phase Phase, at stage) {
	s.locked(func() { s.status.Phase, s.stage, s.since = phase, at, time.Now() })
	s.opts.Gate.Wake()
}

func (s *Switch) end(phase Phase, problem *Problem) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status.Phase, s.status.Problem, s.status.Ended = phase, problem, time.Now()
	s.status.MayStop = phase == Done && problem == nil
	switch {
	case phase == Done, problem == ErrStopped:
	case s.stage >= ready:
		s.stage = returned
	default:
		s.stage = untried
	}
	s.shapes = shapes{count: s.shapes.count, failures: s.shapes.failures} // let the credentials go
}
