package sim

import (
	"context"
	"fmt"
	"sync"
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

// after calls f with mu held after d. A call of stop may come too late.
func after(mu *sync.Mutex, d time.Duration, f func()) (stop func()) {
	locked := func() {
		mu.Lock()
		defer mu.Unlock()
		f()
	}
	// In a synctest bubble, timers that are due at once can crash the race detector.
	if d <= 0 {
		go locked()
		return func() {}
	}
	timer := time.AfterFunc(d, locked)
	return func() { timer.Stop() }
}
