package admission

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// drain takes every free permit of b, and returns how many there were.
func drain(b *Bucket) (n int) {
	for b.TryAcquire() != nil {
		n++
	}
	return n
}

func TestReleaseIsIdempotent(t *testing.T) {
	b := NewBucket(Settings{Limit: 2})
	p := b.TryAcquire()
	b.TryAcquire()
	p.Release()
	p.Release()
	p.Answered(Created)
	if got := drain(b); got != 1 {
		t.Errorf("free permits = %d, want 1", got)
	}
}

func TestLimitChangesWhilePermitsAreOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBucket(Settings{Limit: 3, MaxWaiters: 9})
		held := []*Permit{b.TryAcquire(), b.TryAcquire(), b.TryAcquire()}
		l := line{bucket: b}
		l.join(t.Context(), "a1")

		b.Configure(Settings{Limit: 1, MaxWaiters: 9})
		held[0].Release()
		held[1].Release()
		if synctest.Wait(); len(l.served) != 0 {
			t.Fatal("a waiter was admitted while the lower limit was still reached")
		}
		b.Configure(Settings{Limit: 2, MaxWaiters: 9})
		if synctest.Wait(); len(l.served) != 1 {
			t.Fatal("a higher limit admitted nobody")
		}
	})
}

func TestCanceledContextTakesNoPermit(t *testing.T) {
	b, cause := NewBucket(Settings{Limit: 1}), errors.New("gone")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(cause)
	if _, err := b.Acquire(ctx, Ticket{}); !errors.Is(err, cause) || b.Stats().InUse != 0 {
		t.Errorf("err = %v with %d in use, want %v with 0", err, b.Stats().InUse, cause)
	}
}

func TestReleaseRacingACancelLosesNoPermit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBucket(Settings{Limit: 1, MaxWaiters: 2})
		var inside, second atomic.Int32
		use := func(ctx context.Context) bool {
			p, err := b.Acquire(ctx, Ticket{})
			if err != nil {
				return false
			}
			defer p.Release()
			defer inside.Add(-1)
			if inside.Add(1) > 1 {
				t.Error("two holders at once")
			}
			return true
		}
		const rounds = 10_000
		for range rounds {
			held := b.TryAcquire()
			ctx, cancel := context.WithCancel(t.Context())
			var wg sync.WaitGroup
			wg.Go(func() { use(ctx) })
			synctest.Wait()
			wg.Go(func() {
				if use(t.Context()) {
					second.Add(1)
				}
			})
			synctest.Wait()
			wg.Go(cancel)
			wg.Go(held.Release)
			wg.Wait()
		}
		if got, free := second.Load(), drain(b); got != rounds || free != 1 {
			t.Errorf("second waiter got in %d times, %d permits free; want %d and 1", got, free, rounds)
		}
	})
}

func TestChangingLimitsAreKeptAndStrandNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // a stranded waiter is a deadlock
		const highest, workers = 6, 12
		b := NewBucket(Settings{Limit: highest, MaxWaiters: workers})
		var inside atomic.Int32
		var wg sync.WaitGroup
		for range workers {
			wg.Go(func() {
				for range 2000 {
					p, err := b.Acquire(t.Context(), Ticket{})
					if err != nil || inside.Add(1) > highest {
						t.Errorf("got %v with %d holders, want a permit and at most %d", err, inside.Load(), highest)
						return
					}
					runtime.Gosched()
					inside.Add(-1)
					p.Release()
				}
			})
		}
		for i := range 1000 * (highest + 1) {
			b.Configure(Settings{Limit: i % (highest + 1), MaxWaiters: workers})
			runtime.Gosched()
		}
		wg.Wait()
		if free := drain(b); free != highest {
			t.Errorf("%d permits are free, want %d", free, highest)
		}
	})
}

func TestOverdrawCountsTheExcess(t *testing.T) {
	b := NewBucket(Settings{Limit: 2})
	for i, want := range []int{0, 0, 1, 2} {
		if _, over := b.Overdraw(); over != want {
			t.Errorf("permit %d is %d over, want %d", i, over, want)
		}
	}
}

func TestLimits(t *testing.T) {
	if got := (Limits{}).WithDefaults(); got != DefaultLimits() {
		t.Errorf("zero limits = %+v, want the defaults", got)
	}
	l := Limits{Initial: 4}.WithDefaults()
	if s := l.For(Initial); l.MaxWait != 0 || l.Existing != 10_000 || s.Floor != 4 {
		t.Errorf("partial limits = %+v with floor %d, want no wait, default Existing, floor 4", l, s.Floor)
	}
	err := Limits{Initial: -1, MaxWait: -time.Second}.WithDefaults().Validate()
	for _, want := range []string{"Initial is -1", "MaxWait is -1s"} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("error %q lacks %q", err, want)
		}
	}
}
