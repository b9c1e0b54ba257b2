package quarantine

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// Limits are the budgets. The zero value refuses nothing.
type Limits struct {
	// Burst is how often one client may fail to create one shape before it is
	// refused. Zero is off; 2 is a good choice.
	Burst int
	// RefillEvery is how long it takes to earn one more try. The default is
	// 12 hours.
	RefillEvery time.Duration

	// NewShapeBurst is how many shapes one client may create in a row. Zero is
	// off. A redeploy makes every shape new, so it should be above the number of
	// shapes that a healthy client holds.
	NewShapeBurst int
	// NewShapeRefillEvery is how long it takes to earn one more shape. The
	// default is a second.
	NewShapeRefillEvery time.Duration
}

// maxRefill bounds the time in which an empty bucket fills, so that it fits a
// time.Duration with room to spare.
const maxRefill = 100 * 365 * 24 * time.Hour

func (l Limits) withDefaults() Limits {
	l.RefillEvery = cmp.Or(l.RefillEvery, 12*time.Hour)
	l.NewShapeRefillEvery = cmp.Or(l.NewShapeRefillEvery, time.Second)
	return l
}

func (l Limits) validate() error {
	return errors.Join(
		validateBudget("Burst", l.Burst, "RefillEvery", l.RefillEvery),
		validateBudget("NewShapeBurst", l.NewShapeBurst, "NewShapeRefillEvery", l.NewShapeRefillEvery),
	)
}

func validateBudget(burstField string, burst int, refillField string, refill time.Duration) error {
	switch {
	case burst < 0:
		return fmt.Errorf("quarantine: %s is %d, must be 0 (off) or more", burstField, burst)
	case refill < 0:
		return fmt.Errorf("quarantine: %s is %s, must be positive", refillField, refill)
	case int64(burst) > int64(maxRefill/refill):
		return fmt.Errorf("quarantine: %s times %s must be at most 100 years", burstField, refillField)
	}
	return nil
}
