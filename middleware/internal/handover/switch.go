package handover

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// Options configures a [Switch].
type Options struct {
	Gate        Gate
	Old, Target Instance
	// Handles says that the API's resources are shapes, with handles.
	Handles bool
	// Force goes on although shapes fail on the target.
	Force bool
	// Resume begins after the commit.
	Resume bool
	// Recorded, if set, lists requests for shapes whose clients may be away.
	Recorded func(context.Context) iter.Seq[Request]
	// Commit, if set, is called once the target is ready. Clients move when it has
	// returned nil.
	Commit func(context.Context) error
}

// A Switch is one move from an old instance to a target. It is safe for
// concurrent use.
type Switch struct {
	opts     Options
	aborts   chan chan error
	released chan struct{} // closed when Wait has its answer
	release  func()
	done     chan struct{}
	tasks    sync.WaitGroup

	// Only the goroutine of Run uses these.
	old, target watch
	turns       turns
	swept       time.Time
	decision    *decision

	mu        sync.Mutex
	status    Status    // but for what Status derives
	since     time.Time // when the phase began
	stage     stage
	shapes    shapes
	warmers   int
	recording bool      // Recorded has more to list
	lastOld   time.Time // when a request was last sent to the old instance
	refusal   *Problem  // found by a task, or by a request
	failedAt  time.Time // when a shape first failed that stops the switch
}

// New returns a switch that leaves all on the old instance until it runs. One
// that is resumed routes at once, so New asks the target what it is.
func New(ctx context.Context, opts Options) *Switch {
	now := time.Now()
	s := &Switch{
		opts:     opts,
		aborts:   make(chan chan error),
		released: make(chan struct{}),
		done:     make(chan struct{}),
		old:      watch{Instance: opts.Old},
		target:   watch{Instance: opts.Target},
		turns:    make(turns),
		status:   Status{Phase: Checking, Started: now},
		since:    now,
		shapes:   newShapes(),
	}
	s.release = sync.OnceFunc(func() { close(s.released) })
	if opts.Resume {
		health, _ := check(ctx, opts.Target)
		s.status.Mode = s.modeFor(health)
		s.commit()
	}
	return s
}

// Route returns the instance that is to serve r.
func (s *Switch) Route(r Request) Side {
	side := s.route(r)
	if side == Old && r.Kind != protocol.Pass {
		s.mu.Lock()
		s.lastOld = time.Now()
		s.mu.Unlock()
	}
	return side
}

// route also notes that r's shape is in use.
func (s *Switch) route(r Request) Side {
	at := situation{
		oldHealth: s.opts.Old.Health(), targetHealth: s.opts.Target.Health(),
		old: s.opts.Old.Belief(r.Key), target: s.opts.Target.Belief(r.Key),
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case r.Looped:
		s.refuseLocked(loop)
		return Old
	case s.meetsShapesLocked() && at.old.Has(r.Handle) && r.Kind != protocol.Delete:
		// Only a shape that the old instance has: a request that the gate would
		// refuse must not get a creation this way.
		s.shapes.add(r, true)
	}
	at.mode, at.stage, at.waiting = s.status.Mode, s.stage, s.shapes.waiting(r.Key)
	return at.route(r.Request)
}

func (s *Switch) meetsShapesLocked() bool {
	return s.status.Phase.Active() && s.stage < moving || s.status.Phase == Moving && time.Since(s.since) < lateLimit
}

func (s *Switch) refuseLocked(p *Problem) {
	if s.refusal == nil {
		s.refusal = p
	}
}

// Abort ends the switch if no client has moved. It returns when the switch has
// ended, or with [ErrCommitted] or [ErrIdle].
func (s *Switch) Abort() error {
	result := make(chan error, 1)
	select {
	case s.aborts <- result:
		err := <-result
		if err == nil {
			<-s.done
		}
		return err
	case <-s.done:
		return ErrIdle
	}
}

// Done is closed once the switch has ended, and the gate has settled.
func (s *Switch) Done() <-chan struct{} { return s.done }

// Wait returns nil once the old instance may be stopped, and else why it may not.
// The end of ctx aborts the switch if it can.
func (s *Switch) Wait(ctx context.Context) error {
	select {
	case <-s.released:
	case <-ctx.Done():
		if err := s.Abort(); errors.Is(err, ErrCommitted) {
			return err
		}
	}
	switch status := s.Status(); {
	case status.Phase == Aborted:
		return ErrAborted
	case status.Problem != nil:
		return status.Problem
	default:
		return nil
	}
}

// Status returns a copy that the caller may keep.
func (s *Switch) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	status, count := s.status, s.shapes.count
	status.Moved, status.Failed = count[turned], count[failed]
	status.Warmed = count[warm] + status.Moved
	status.Shapes = count[cold] + status.Warmed + status.Failed
	status.Failures = slices.Clone(s.shapes.failures)
	switch status.Phase {
	case Warming:
		status.Left = estimate(s.since, status.Warmed, count[cold])
	case Moving:
		status.Left = estimate(s.since, status.Moved, count[cold]+count[warm])
	}
	return status
}

// estimate extrapolates the rate so far, once there is enough of it to go by.
func estimate(since time.Time, done, left int) time.Duration {
	elapsed := time.Since(since)
	if elapsed < 2*time.Second || done < 10 {
		return 0
	}
	return elapsed / time.Duration(done) * time.Duration(left)
}

func (s *Switch) modeFor(target protocol.Health) Mode {
	switch {
	case !s.opts.Handles:
		return Plain
	case target == protocol.ReadOnly:
		return Shared
	default:
		return Separate
	}
}

func (s *Switch) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}
