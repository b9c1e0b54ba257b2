package cost

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
)

// parkedPolls leaves the proxy, which has two descriptors for each, within the
// common limit of 20,000.
const parkedPolls = 8000

// parked measures how far the proxy grows when polls of different shapes arrive.
func (t *trial) parked(ctx context.Context) (figures, error) {
	before, err := t.proxy.Usage()
	if err != nil {
		return nil, err
	}
	if err := t.park(ctx); err != nil {
		return nil, err
	}
	after, err := t.peakMemory(ctx, time.Second)
	if err != nil {
		return nil, err
	}
	return figures{
		memoryPerPoll: float64(after-before.Memory) / parkedPolls / (1 << 10),
		memoryUsed:    mebibytes(after),
	}, t.saveProfile(ctx, "heap", "heap")
}

// hold keeps the polls parked, each renewed when it times out. The first third
// of the time lets the heap reach its working size.
func (t *trial) hold(ctx context.Context) (figures, error) {
	if err := t.park(ctx); err != nil {
		return nil, err
	}
	var peaks [3]int64
	for i := range peaks {
		var err error
		if peaks[i], err = t.peakMemory(ctx, t.Hold/3); err != nil {
			return nil, err
		}
	}
	return figures{
		memoryMiddle:     mebibytes(peaks[1]),
		memoryEnd:        mebibytes(peaks[2]),
		growth:           float64(peaks[2]) / float64(peaks[1]),
		upstreamRequests: float64(t.origin.polls.Load()),
	}, t.saveProfile(ctx, "heap", "heap")
}

// park starts clients that poll until the trial ends, a hundred at a time.
func (t *trial) park(ctx context.Context) error {
	for i := 1; i <= parkedPolls; i++ {
		c, err := dial(ctx, t.proxy.Addr)
		if err != nil {
			return err
		}
		t.background.Go(func() error {
			for cursor := 0; ; cursor++ {
				if _, err := c.get(pollOf("t"+strconv.Itoa(i), cursor)); err != nil {
					return fmt.Errorf("a parked poll failed: %w", err)
				}
			}
		})
		if i%100 != 0 {
			continue
		}
		if err := until(ctx, "the polls are parked", func() bool { return t.origin.parked.Load() >= int64(i) }); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) peakMemory(ctx context.Context, d time.Duration) (peak int64, err error) {
	for end := time.Now().Add(d); time.Now().Before(end); {
		if err := pause.For(ctx, 500*time.Millisecond); err != nil {
			return 0, err
		}
		usage, err := t.proxy.Usage()
		if err != nil {
			return 0, err
		}
		peak = max(peak, usage.Memory)
	}
	return peak, nil
}
