package admission

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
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

// A line queues named waiters in order, and notes what becomes of them.
type line struct {
	bucket *Bucket
	mu     sync.Mutex
	served []string
	lost   []string
}

// join queues waiters whose client is their name's first letter; "_" is background.
func (l *line) join(ctx context.Context, names ...string) {
	for _, name := range names {
		go func() {
			p, err := l.bucket.Acquire(ctx, Ticket{Client: name[:1], Background: name[0] == '_'})
			l.mu.Lock()
			defer l.mu.Unlock()
			if err == nil {
				l.served = append(l.served, name)
				p.Release()
			} else if errors.Is(err, ErrFull) {
				l.lost = append(l.lost, name)
			}
		}()
		synctest.Wait()
	}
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

func TestOrderOfService(t *testing.T) {
	tests := []struct {
		name, arrive, served, lost string
		maxWaiters                 int
	}{
		{"one client is a plain queue", "a1 a2 a3", "a1 a2 a3", "", 9},
		{"the client with the least left goes first", "a1 a2 a3 b1 c1 b2", "c1 b1 b2 a1 a2 a3", "", 9},
		{"the background comes last", "_1 a1 _2 b1", "a1 b1 _1 _2", "", 9},
		{"one client's overflow is its newest", "a1 a2 a3", "a1 a2", "a3", 2},
		{"the client with the most loses one", "a1 a2 a3 b1", "b1 a1 a2", "a3", 3},
		{"equals are not displaced", "a1 b1 c1", "a1 b1", "c1", 2},
		{"the background crowds out no client", "_1 _2 a1", "a1 _1", "_2", 1},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := line{bucket: NewBucket(Settings{Limit: 1, MaxWaiters: tt.maxWaiters})}
				held := l.bucket.TryAcquire()
				l.join(t.Context(), strings.Fields(tt.arrive)...)
				held.Release()
				synctest.Wait()
				if !slices.Equal(l.served, strings.Fields(tt.served)) || !slices.Equal(l.lost, strings.Fields(tt.lost)) {
					t.Errorf("served %v and lost %v, want [%s] and [%s]", l.served, l.lost, tt.served, tt.lost)
				}
			})
		})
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
