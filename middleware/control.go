package middleware

import (
	"fmt"
	"maps"

	"github.com/gatekeeper/gatekeeper/admission"
)

const (
	// readOnlyFloor is the least adaptive limit while the upstream stays read-only. It
	// creates nothing then, and keeps each request for a new resource waiting, so the
	// limit only bounds what it finds in its queue when it takes over.
	readOnlyFloor = 100
	// spareSubsets keeps an eighth of the subset permits from any one table, whose
	// queries may all be slow.
	spareSubsets = 8
	// maxWave is for how many resources reads may be out that nothing vouches for,
	// unless a quarter of the limit on creations is less.
	maxWave = 64
)

// A state is all that decides the size of the buckets. It is never modified once
// requests can see it.
type state struct {
	limits      admission.Limits
	shares      [admission.Subset + 1]int // negative: the whole limit
	tables      admission.Tables
	tableShares map[string]int
	paused      bool
	instances   []*instance
}

func newState(opts Options) *state {
	return &state{limits: opts.Limits, tables: opts.Tables, shares: [...]int{-1, -1, -1}}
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

// Tables returns the tables' priorities and limits, under the names that
// [protocol.TableName] gives.
func (g *Gate) Tables() admission.Tables { return g.state.Load().tables.Clone() }

// SetTables replaces them. Requests that wait keep their priority. If t is not
// valid, nothing changes.
func (g *Gate) SetTables(t admission.Tables) error {
	t, err := spellTables(t)
	if err != nil {
		return fmt.Errorf("middleware: %w", err)
	}
	g.change(func(s *state) []ChangeKind {
		if maps.Equal(s.tables.Limits, t.Limits) && maps.Equal(s.tables.Priorities, t.Priorities) {
			return nil
		}
		s.tables = t
		return []ChangeKind{LimitsChanged}
	})
	return nil
}

// SetTableShares is [Gate.SetShare] for the tables' limits. A table that is not
// listed has its whole limit.
func (g *Gate) SetTableShares(shares map[string]int) {
	g.change(func(s *state) []ChangeKind {
		s.tableShares = maps.Clone(shares)
		return nil
	})
}

// StartEpoch declares that the upstream may have lost its resources. Each is checked
// before it is read again, and the adaptive limit returns to its floor. Requests in
// flight go on, but what they report is ignored.
func (g *Gate) StartEpoch(cause EpochCause) { g.current().StartEpoch(string(cause)) }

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
	g.configureLocked(&s)
	g.mu.Unlock()

	for _, kind := range kinds {
		g.announce(kind)
	}
}

func (g *Gate) configureLocked(s *state) {
	tableLimits := maps.Clone(s.tables.Limits)
	for table, limit := range tableLimits {
		if share, ok := s.tableShares[table]; ok {
			tableLimits[table] = min(share, limit)
		}
	}
	for _, i := range s.instances {
		i.initial.SetTableLimits(tableLimits)
		i.initial.Configure(s.settings(admission.Initial, i.State().Standby))
		i.Wave.SetFloor(min(s.limits.Initial/4, maxWave))
	}
	g.existing.Configure(s.settings(admission.Existing, false))
	g.subset.Configure(s.settings(admission.Subset, false))
	if h, ok := g.resolver.(*hosted); ok {
		h.configure(s.limits)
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

func (s *state) settings(class admission.Class, standby bool) admission.Settings {
	b := s.allowance(class)
	if class == admission.Subset {
		b.PerTable = b.Limit - b.Limit/spareSubsets
	}
	if standby {
		b.Floor = max(b.Floor, min(readOnlyFloor, b.Limit))
	}
	if s.paused {
		b.Limit = 0
	}
	return b
}
