package sim

import (
	"context"
	"fmt"
	"time"
)

const awaitEvery = 5 * time.Millisecond

func await[S Stats | CrowdStats](ctx context.Context, read func() S, done func(S) bool) error {
	for {
		stats := read()
		if done(stats) {
			return nil
		}
		if !sleep(ctx, awaitEvery) {
			return fmt.Errorf("still at %+v: %w", stats, context.Cause(ctx))
		}
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
