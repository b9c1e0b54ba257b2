// Package pause has the sleep that the standard library lacks.
package pause

import (
	"context"
	"time"
)

// For waits for d. If ctx ends first, it returns the cause.
func For(ctx context.Context, d time.Duration) error {
	// Timers that are due at once run on their caller's thread in a synctest bubble,
	// and two at a time crash the race detector of Go 1.26.
	if d <= 0 {
		return context.Cause(ctx)
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
