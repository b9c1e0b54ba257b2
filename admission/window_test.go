package admission

import (
	"testing"
	"testing/synctest"
	"time"
)

const ms = time.Millisecond

func adaptive() *Bucket {
	s := DefaultLimits().For(Initial)
	s.MaxWaiters = 1 << 20
	return NewBucket(s)
}

// play runs the herd in virtual time. Electric fails a snapshot that has waited 10s
// for a connection.
func play(t *testing.T, h herd) (out outcome) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { out = h.run(t) })
	if out.longest >= 10*time.Second {
		t.Errorf("a query waited %v for a connection, want under 10s", out.longest)
	}
	return out
}

func TestWindowFillsAnyDatabaseAndFloodsNone(t *testing.T) {
	tests := []struct {
		name        string
		mix         mix
		pool, cores int
		distance    time.Duration
		within      float64
	}{
		{name: "fast", mix: mix{tasks: 8000, from: 50 * ms, noise: 0.1}, pool: 16, within: 1.01},
		{name: "usual", mix: mix{tasks: 1600, from: 250 * ms}, pool: 16, within: 1.02},
		{name: "ten minutes of it", mix: mix{tasks: 12_800, tables: 1, from: 750 * ms, noise: 0.1}, pool: 16, within: 1.01},
		{name: "slow", mix: mix{tasks: 320, from: 3000 * ms, noise: 0.1}, pool: 16, within: 1.05},
		{name: "very slow", mix: mix{tasks: 320, from: 6000 * ms}, pool: 16, within: 1.05},
		{name: "very slow in one table", mix: mix{tasks: 320, tables: 1, from: 6000 * ms, noise: 0.1}, pool: 16, within: 1.05},
		{name: "large pool", mix: mix{tasks: 2400, from: 1000 * ms}, pool: 96, within: 1.12},
		{name: "large slow pool", mix: mix{tasks: 960, from: 3000 * ms}, pool: 96, within: 1.3},
		{name: "large pool, unequal tables", mix: mix{tasks: 4800, tables: 12, from: 50 * ms, to: 3000 * ms, noise: 0.1}, pool: 96, within: 1.15},
		{name: "near", mix: mix{tasks: 1600, from: 250 * ms}, pool: 16, distance: 50 * ms, within: 1.02},
		{name: "far", mix: mix{tasks: 8000, from: 50 * ms}, pool: 16, distance: 250 * ms, within: 1.1},
		{name: "far, dear after cheap", mix: mix{tasks: 1000, tables: 2, from: 20 * ms, to: 3000 * ms, noise: 0.1}, pool: 16, distance: 250 * ms, within: 1.06},
		{name: "shared cores", mix: mix{tasks: 1000, from: 100 * ms}, pool: 100, cores: 4, within: 1.25},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			out := play(t, herd{tasks: tt.mix.draw(1), pool: tt.pool, cores: tt.cores, distance: tt.distance})
			if out.ratio > tt.within {
				t.Errorf("%.3f of the floor, want at most %v", out.ratio, tt.within)
			}
		})
	}
}

func TestALongQueueBuildsNoneUpstream(t *testing.T) {
	out := play(t, herd{tasks: mix{tasks: 4000, from: 200 * ms, noise: 0.1}.draw(1), pool: 16})
	if out.ratio > 1.02 || out.longest > 700*ms {
		t.Errorf("%.3f of the floor, longest wait %v; want at most 1.02 and 700ms", out.ratio, out.longest)
	}
}

func TestASlowStartIsNotTakenForTheNorm(t *testing.T) {
	all := mix{tasks: 2000, tables: 1, from: 50 * ms, noise: 0.1}.draw(1)
	for i := range 100 {
		all[i].work *= 4
	}
	if out := play(t, herd{tasks: all, pool: 100, cores: 4}); out.ratio > 1.45 {
		t.Errorf("%.3f of the floor, want at most 1.45", out.ratio)
	}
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

func TestTimeThatIsExcludedDoesNotMoveTheWindow(t *testing.T) {
	// windowAfter returns the window after a round at the floor and two that each take extra.
	windowAfter := func(extra, excluded time.Duration) (window int) {
		synctest.Test(t, func(*testing.T) {
			b := adaptive()
			answer(take(b, of("sound")), 250*ms, Created)
			for range 2 {
				permits := take(b, of("sound"))
				for _, p := range permits {
					p.Exclude(excluded)
				}
				answer(permits, 250*ms+extra, Created)
			}
			window = b.Stats().Window
		})
		return window
	}
	calm, delayed, excused := windowAfter(0, 0), windowAfter(500*ms, 0), windowAfter(500*ms, 500*ms)
	if excused != calm || delayed == calm {
		t.Errorf("window = %d with no delay, %d with one, and %d with one that is excluded", calm, delayed, excused)
	}
}

func TestRequestsOnTheirWayDoNotCountTowardsTheFloor(t *testing.T) {
	// The first find their work done, so the others seem to have queued.
	all := append(tasks(20, task{table: "t"}), tasks(200, task{table: "t", work: 140 * ms})...)
	if out := play(t, herd{tasks: all, pool: 16, distance: 250 * ms}); out.took > 3500*ms {
		t.Errorf("done after %v, want at most 3.5s", out.took)
	}
}
