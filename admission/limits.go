package admission

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// maxCount keeps arithmetic on limits far from overflow.
const maxCount = 1_000_000_000

// Limits sizes the buckets of all classes. Start from [DefaultLimits].
type Limits struct {
	// Initial bounds all initial permits. Default 300.
	Initial int
	// InitialMin is the floor of the adaptive limit on initial permits that
	// still wait for their answer: set it to the size of the snapshot pool. A
	// floor at or above Initial fixes the limit at Initial. Default 16.
	InitialMin int
	// InitialTarget is how long a creation may queue upstream. Default 2s.
	InitialTarget time.Duration
	// Existing bounds the existing permits. Default 10,000.
	Existing int
	// Subset bounds the subset permits. Default 64.
	Subset int
	// MaxWait bounds all the waiting of one request. Zero refuses at once.
	// Default 40s, which is under the 45s after which Electric's client resends a poll.
	MaxWait time.Duration
	// MaxWaiters bounds each queue. Default 20,000.
	MaxWaiters int
}

// DefaultLimits returns limits that suit Electric on its own defaults.
func DefaultLimits() Limits {
	return Limits{
		Initial:       300,
		InitialMin:    16,
		InitialTarget: 2 * time.Second,
		Existing:      10_000,
		Subset:        64,
		MaxWait:       40 * time.Second,
		MaxWaiters:    20_000,
	}
}

// WithDefaults returns l with defaults in its zero fields. A zero MaxWait has a
// meaning, so it is kept unless all of l is zero.
func (l Limits) WithDefaults() Limits {
	d := DefaultLimits()
	if l == (Limits{}) {
		return d
	}
	l.Initial = cmp.Or(l.Initial, d.Initial)
	l.InitialMin = cmp.Or(l.InitialMin, d.InitialMin)
	l.InitialTarget = cmp.Or(l.InitialTarget, d.InitialTarget)
	l.Existing = cmp.Or(l.Existing, d.Existing)
	l.Subset = cmp.Or(l.Subset, d.Subset)
	l.MaxWaiters = cmp.Or(l.MaxWaiters, d.MaxWaiters)
	return l
}

// Validate reports every field that is out of bounds.
func (l Limits) Validate() error {
	count := func(name string, n int) error {
		if n < 1 || n > maxCount {
			return fmt.Errorf("limit %s is %d: must be from 1 to %d", name, n, maxCount)
		}
		return nil
	}
	errs := []error{
		count("Initial", l.Initial),
		count("InitialMin", l.InitialMin),
		count("Existing", l.Existing),
		count("Subset", l.Subset),
		count("MaxWaiters", l.MaxWaiters),
	}
	if l.InitialTarget <= 0 {
		errs = append(errs, fmt.Errorf("limit InitialTarget is %v: must be above 0s", l.InitialTarget))
	}
	if l.MaxWait < 0 {
		errs = append(errs, fmt.Errorf("limit MaxWait is %v: must be 0s or more", l.MaxWait))
	}
	return errors.Join(errs...)
}

// For returns the settings of the bucket of class c.
func (l Limits) For(c Class) Settings {
	s := Settings{MaxWaiters: l.MaxWaiters}
	switch c {
	case Initial:
		s.Limit, s.Floor, s.Target = l.Initial, min(l.InitialMin, l.Initial), l.InitialTarget
	case Existing:
		s.Limit = l.Existing
	case Subset:
		s.Limit = l.Subset
	}
	return s
}
