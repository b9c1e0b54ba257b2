package middleware

import (
	"fmt"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// A state is all that decides the size of the buckets, and what else changes
// rarely. It is never modified once requests can see it.
type state struct {
	limits admission.Limits
	shares [admission.Subset + 1]int // negative: the whole limit
	paused bool
	health protocol.Health

	epoch        uint64
	epochCause   EpochCause
	epochStarted time.Time
}

func newState(limits admission.Limits) *state {
	s := &state{limits: limits, epochStarted: time.Now()}
	for class := range s.shares {
		s.shares[class] = -1
	}
	return s
}

// Limits returns the limits in force.
func (g *Gate) Limits() admission.Limits { return g.state.Load().limits }

// SetLimits replaces the limits. Permits that are out stay out; a lower limit
// takes hold as they come back. If l is not valid, nothing changes.
func (g *Gate) SetLimits(l admission.Limits) error {
	if err := l.Validate(); err != nil {
		return fmt.Errorf("middleware: %w", err)
	}
	g.change(func(s *state) []ChangeKind { return set(&s.limits, l, LimitsChanged) })
	return nil
}

// SetShare confines the gate to n permits of a class, as its part of a limit that
// it shares with other gates. The adaptive limit's floor shrinks in proportion.
// At zero all requests of the class wait; a negative n lifts the share.
func (g *Gate) SetShare(class admission.Class, n int) {
	g.change(func(s *state) []ChangeKind {
		s.shares[class] = n
		return nil
	})
}

// Pause admits nothing more until [Gate.Resume]. New requests wait as they would
// for a full bucket, and those that have been admitted go on.
func (g *Gate) Pause() {
	g.change(func(s *state) []ChangeKind { return set(&s.paused, true, PauseChanged) })
}

// Resume ends a [Gate.Pause].
func (g *Gate) Resume() {
	g.change(func(s *state) []ChangeKind { return set(&s.paused, false, PauseChanged) })
}

func set[T comparable](field *T, value T, kind ChangeKind) []ChangeKind {
	if *field == value {
		return nil
	}
	*field = value
	return []ChangeKind{kind}
}

// change edits a copy of the state under the lock, puts it in force, and tells
// the observers of the changes that edit names.
func (g *Gate) change(edit func(*state) []ChangeKind) {
	g.mu.Lock()
	s := *g.state.Load()
	kinds := edit(&s)
	g.state.Store(&s)
	for class, bucket := range g.buckets {
		bucket.Configure(s.settings(admission.Class(class)))
	}
	g.lookups.slots.Configure(lookupSettings(s.limits))
	g.mu.Unlock()

	for _, kind := range kinds {
		g.announce(kind)
	}
}

// allowance returns the settings of a class's bucket when it is not held.
func (s *state) allowance(class admission.Class) admission.Settings {
	b := s.limits.For(class)
	if share := s.shares[class]; share >= 0 && share < b.Limit {
		if b.Floor > 0 {
			b.Floor = max(1, (b.Floor*share+b.Limit-1)/b.Limit)
		}
		b.Limit = share
	}
	return b
}

func (s *state) settings(class admission.Class) admission.Settings {
	b := s.allowance(class)
	if s.paused || class == admission.Initial && s.health == protocol.Down {
		b.Limit = 0
	}
	return b
}
