package fleet

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// Every replica is busy throughout. First come the faults under which the total
// must hold exactly, then those for which the overshoot is stated.
func TestHundredReplicasUnderFaults(t *testing.T) {
	const size = 100
	for seed, total := range []int{24, 300} {
		t.Run(fmt.Sprintf("%d permits", total), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				rng := rand.New(rand.NewPCG(uint64(seed), 8))
				w := newWorld(t, total)
				w.create = func() { time.Sleep(900 * time.Millisecond) }
				clients := 2 * evenShare(total, size)
				fleet := w.settled(size)
				w.logLoad("idle", 5*time.Second)
				for _, r := range fleet {
					r.load(clients)
				}

				var faults sync.WaitGroup
				victims := rng.Perm(size)
				for i, victim := range victims[:20] {
					r := fleet[victim]
					switch i % 4 {
					case 0:
						faults.Go(r.kill)
					case 1:
						faults.Go(r.stop)
					case 2:
						faults.Go(func() { hold(&r.link.cut, time.Second) })
					case 3:
						faults.Go(func() { hold(&r.link.deaf, time.Second) })
					}
					if i%4 < 2 {
						fleet[victim] = w.join()
						fleet[victim].load(clients)
					}
					time.Sleep(time.Duration(rng.Int64N(int64(400 * time.Millisecond))))
				}
				faults.Wait()
				w.wantPeak(total)

				const cutOff = 10
				for _, victim := range victims[20:][:cutOff] {
					l := fleet[victim].link
					span := leaseFor + time.Duration(rng.Int64N(int64(3*time.Second)))
					faults.Go(func() { hold(&l.cut, span) })
				}
				faults.Wait()
				time.Sleep(roundTimeout + 2*time.Second)
				w.wantPeak(total + cutOff*evenShare(total, size))

				w.db.down.Store(true)
				time.Sleep(2 * leaseFor)
				w.db.down.Store(false)
				time.Sleep(3 * time.Second)
				w.wantPeak(max(total, size))

				w.takePeak()
				for _, r := range fleet {
					r.served.Store(0)
				}
				w.logLoad("busy", 15*time.Second)
				served := int64(0)
				for i, r := range fleet {
					if served += r.served.Load(); r.served.Load() == 0 {
						t.Errorf("replica %d served nobody in 15 s", i)
					}
				}
				t.Logf("permits were in use %.0f%% of the time", 100*0.9*float64(served)/15/float64(total))
				if got := w.takePeak(); got != total {
					t.Errorf("at most %d creations were pending after the faults, want %d", got, total)
				}

				for _, r := range fleet {
					faults.Go(r.stop)
				}
				faults.Wait()
			})
		})
	}
}

// logLoad lets span pass, and reports what the fleet asked of its database.
func (w *world) logLoad(state string, span time.Duration) {
	reads, writes := w.db.load()
	time.Sleep(span)
	readsAfter, writesAfter := w.db.load()
	w.t.Logf("%s: %.0f reads and %.0f writes a second", state,
		float64(readsAfter-reads)/span.Seconds(), float64(writesAfter-writes)/span.Seconds())
}

func hold(fault *atomic.Bool, span time.Duration) {
	fault.Store(true)
	time.Sleep(span)
	fault.Store(false)
}
