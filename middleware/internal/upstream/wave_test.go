package upstream

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/protocol"
)

const roundTrip = 250 * time.Millisecond

// poll sends a poll that parks, on an upstream that has lost nothing, and returns
// how long it was held.
func poll(ctx context.Context, w *Wave, i int) (time.Duration, error) {
	start := time.Now()
	p, err := w.Wait(ctx, protocol.KeyOf(fmt.Sprint(i)), "t")
	held := time.Since(start)
	if p.Scout {
		time.Sleep(roundTrip)
		p.End(true)
	}
	return held, err
}

func TestAWaveOpensOnAnswersAndASteadyFlowIsHardlyHeld(t *testing.T) {
	tests := map[string]struct {
		polls     int
		gap, mean time.Duration
	}{
		"2,000 at once":  {2000, 0, 3 * roundTrip},
		"20,000 at once": {20_000, 0, 4 * roundTrip},
		"100 a second":   {2000, 10 * time.Millisecond, 0},
		"2,000 a second": {20_000, 500 * time.Microsecond, roundTrip / 10},
	}
	for name, tt := range tests {
		synctest.Test(t, func(t *testing.T) {
			var (
				w            Wave
				sum, counted atomic.Int64
				done         sync.WaitGroup
			)
			w.SetFloor(64)
			for i := range tt.polls {
				done.Go(func() {
					held, _ := poll(t.Context(), &w, i)
					if tt.gap == 0 || i >= tt.polls/2 { // the start of a flow is a wave
						sum.Add(int64(held))
						counted.Add(1)
					}
				})
				time.Sleep(tt.gap)
			}
			done.Wait()
			if mean := time.Duration(sum.Load() / counted.Load()); mean > tt.mean {
				t.Errorf("%s: held for %v on average, want at most %v", name, mean, tt.mean)
			}
		})
	}
}

func TestWithoutAnAnswerAWaveLetsOneMoreScoutGoEachSecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			w             Wave
			sent, doubted atomic.Int32
		)
		w.SetFloor(64)
		for i := range 1000 {
			go func() {
				if _, err := w.Wait(t.Context(), protocol.KeyOf(fmt.Sprint(i)), "t"); errors.Is(err, ErrDoubted) {
					doubted.Add(1)
				} else {
					sent.Add(1)
				}
			}()
		}
		time.Sleep(10*time.Second + rescoutEvery/2)
		w.reset()
		if synctest.Wait(); sent.Load() != 74 || doubted.Load() != 926 {
			t.Errorf("%d were sent and %d sent back, want 74 and 926", sent.Load(), doubted.Load())
		}
	})
}

func TestNoMixOfRejectionsAndHangUpsJamsAWave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			w      Wave
			done   sync.WaitGroup
			random = rand.New(rand.NewPCG(3, 4))
		)
		w.SetFloor(8)
		for range 5000 {
			key, confirmed := protocol.KeyOf(fmt.Sprint(random.IntN(300))), random.IntN(4) == 0
			patience, took := time.Duration(random.IntN(1e9)), time.Duration(random.IntN(1e8))
			done.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				p, _ := w.Wait(ctx, key, "t")
				time.Sleep(took)
				p.End(confirmed)
			})
			time.Sleep(time.Duration(random.IntN(1e6)))
		}
		done.Wait()
		if len(w.trusted)+w.scouts+w.waiting.Len() != 0 || len(w.order) > 1000 {
			t.Errorf("left behind: %d reads, %d scouts, %d waiters, %d in order", len(w.trusted), w.scouts, w.waiting.Len(), len(w.order))
		}
	})
}
