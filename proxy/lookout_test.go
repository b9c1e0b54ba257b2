package proxy

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestLookoutInterruptsOnlyTheRequestWhoseContextEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var interrupts atomic.Int32
		l := &lookout{interrupt: func() { interrupts.Add(1) }}
		for _, tt := range []struct {
			name            string
			cancel, lasts   time.Duration
			wantInterrupted bool
		}{
			{"quick", 0, lookoutDelay / 2, false},
			{"canceled at once", 0, 2 * lookoutDelay, true},
			{"canceled after its end", time.Minute, time.Second, false},
			{"parked", time.Hour, 2 * time.Hour, true},
		} {
			ctx, cancel := context.WithTimeout(t.Context(), tt.cancel)
			l.start(ctx)
			time.Sleep(tt.lasts)
			intact := l.stop()
			cancel()
			synctest.Wait()
			if n := interrupts.Swap(0); intact == tt.wantInterrupted || (n == 1) != tt.wantInterrupted {
				t.Errorf("%s: intact is %t after %d interrupts, want interrupted %t", tt.name, intact, n, tt.wantInterrupted)
			}
		}
	})
}
