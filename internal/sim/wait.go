package sim

import (
	"context"
	"fmt"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
)

const awaitEvery = 5 * time.Millisecond

func await[S Stats | CrowdStats](ctx context.Context, read func() S, done func(S) bool) error {
	for {
		stats := read()
		if done(stats) {
			return nil
		}
		if err := pause.For(ctx, awaitEvery); err != nil {
			return fmt.Errorf("still at %+v: %w", stats, err)
		}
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
