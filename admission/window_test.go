package admission

import (
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func adaptive() *Bucket {
	s := DefaultLimits().For(Initial)
	s.MaxWaiters = 1 << 20
	return NewBucket(s)
}

// herd sends jobs through b to a pool of connections, and returns the time taken
// over the least possible, and the longest wait for a connection.
func herd(t *testing.T, b *Bucket, pool, jobs int, each time.Duration, jitter float64) (ratio float64, longest time.Duration) {
	var (
		connections = make(chan struct{}, pool)
		rng         = rand.New(rand.NewPCG(3, 4))
		start       = time.Now()
		work        time.Duration
		mu          sync.Mutex
		wg          sync.WaitGroup
	)
	for range jobs {
		d := time.Duration(float64(each) * (1 + jitter*(2*rng.Float64()-1)))
		work += d
		wg.Go(func() {
			p, err := b.Acquire(t.Context(), Ticket{})
			if err != nil {
				t.Error(err)
				return
			}
			defer p.Release()
			queued := time.Now()
			connections <- struct{}{}
			mu.Lock()
			longest = max(longest, time.Since(queued))
			mu.Unlock()
			time.Sleep(d)
			<-connections
			p.Answered(Created)
		})
	}
	wg.Wait()
	return float64(time.Since(start)) / float64(work/time.Duration(pool)), longest
}

// Electric fails a snapshot that has waited 10s for a connection.
func TestWindowFillsAnyPoolAndFloodsNone(t *testing.T) {
	tests := []struct {
		name       string
		pool, jobs int
		each       time.Duration
		within     float64
	}{
		{"fast", 16, 8000, 50 * time.Millisecond, 1.01},
		{"usual", 16, 1600, 250 * time.Millisecond, 1.02},
		{"ten minutes of it", 16, 12_800, 750 * time.Millisecond, 1.01},
		{"slow", 16, 320, 3 * time.Second, 1.05},
		{"very slow", 16, 320, 6 * time.Second, 1.05},
		{"large pool", 96, 2400, time.Second, 1.12},
		{"large slow pool", 96, 960, 3 * time.Second, 1.3},
	}
	for _, tt := range tests {
		for _, jitter := range []float64{0, 0.2} {
			t.Run(tt.name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					ratio, longest := herd(t, adaptive(), tt.pool, tt.jobs, tt.each, jitter)
					if ratio > tt.within || longest >= 10*time.Second {
						t.Errorf("jitter %v: %.3f of the floor, longest wait %v; want at most %v and under 10s", jitter, ratio, longest, tt.within)
					}
				})
			})
		}
	}
}

func TestAShortQueueBuildsNoneUpstream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if ratio, longest := herd(t, adaptive(), 16, 800, 200*time.Millisecond, 0.2); ratio > 1.02 || longest > 700*time.Millisecond {
			t.Errorf("%.3f of the floor, longest wait %v; want at most 1.02 and 700ms", ratio, longest)
		}
	})
}

// cycle fills the window, lets somebody find it full, and answers all after d.
func cycle(b *Bucket, d time.Duration, s Signal) {
	var permits []*Permit
	for p := b.TryAcquire(); p != nil; p = b.TryAcquire() {
		permits = append(permits, p)
	}
	time.Sleep(d)
	for _, p := range permits {
		p.Answered(s)
		p.Release()
	}
}

func TestWindowFollowsTheSignals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := adaptive()
		steps := []struct {
			name string
			do   func()
			want int
		}{
			{"answers that created nothing", func() { cycle(b, time.Millisecond, Neutral) }, 16},
			{"a timely round", func() { cycle(b, time.Second, Created) }, 32},
			{"another", func() { cycle(b, time.Second, Created) }, 64},
			{"a round of failures", func() { cycle(b, time.Second, Overloaded) }, 44},
			{"a refusal upstream", func() { p := b.TryAcquire(); p.Rebuffed(); p.Rebuffed(); p.Release() }, 31},
			{"an idle spell", func() { time.Sleep(2 * time.Second) }, 16},
			{"many timely rounds", func() {
				for range 9 {
					cycle(b, time.Second, Created)
				}
			}, 270},
			{"a reset", b.Reset, 16},
		}
		for _, step := range steps {
			if step.do(); b.Stats().Window != step.want {
				t.Fatalf("window after %s = %d, want %d", step.name, b.Stats().Window, step.want)
			}
		}
	})
}

func TestEqualFloorAndLimitFixTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBucket(Settings{Limit: 20, Floor: 20, Target: time.Second})
		for _, s := range []Signal{Created, Overloaded} {
			if cycle(b, time.Millisecond, s); b.Stats().Window != 20 {
				t.Errorf("window = %d, want 20", b.Stats().Window)
			}
		}
	})
}

func TestAnsweredPermitsCountOnlyAgainstTheLimit(t *testing.T) {
	b := NewBucket(Settings{Limit: 5, Floor: 1, Target: time.Hour})
	n := 0
	for p := b.TryAcquire(); p != nil; p = b.TryAcquire() {
		p.Answered(Neutral)
		n++
	}
	if n != 5 {
		t.Errorf("%d downloads fit, want 5", n)
	}
}
