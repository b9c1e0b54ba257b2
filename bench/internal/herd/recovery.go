package herd

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/gatekeeper/gatekeeper/bench/internal/report"
	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// lost returns the tables whose shapes the fault takes, and the floor: the time
// that the pool needs for their snapshots if it is never idle.
func (s Scenario) lost() (tables []string, floor time.Duration) {
	for i, table := range sim.Tables(s.shapes) {
		if i%s.loseEvery == 0 {
			tables = append(tables, table)
			floor += s.snapshot(i)
		}
	}
	return tables, floor / time.Duration(s.pool)
}

// recovery loses shapes, and follows their clients until all are up to date.
// Errors count from the fault, and time from the upstream's return.
func (t *trial) recovery(ctx context.Context) (report.Run, error) {
	lost, floor := t.lost()
	affected := len(lost) + 49*t.popular
	t.electric.ResetStats()
	t.crowd.Mark()
	marked := time.Now()
	if err := t.lose(t); err != nil {
		return report.Run{}, err
	}
	outage := time.Since(marked)

	joining := t.welcome(ctx, affected)
	peak, err := t.watch(ctx, patience, func() bool {
		s := t.crowd.Stats()
		return s.Recovered+s.Fatal >= affected
	})
	db, clients := t.electric.Stats(), t.crowd.Stats()
	measured, joinErr := joining.finish(ctx)
	if err != nil || joinErr != nil {
		return report.Run{}, cmp.Or(err, joinErr)
	}

	// A client that never recovered counts with all the time that it was given.
	var times []float64
	for _, d := range t.crowd.Recoveries()[:clients.Recovered] {
		times = append(times, (d - outage).Seconds())
	}
	for len(times) < affected-clients.Fatal {
		times = append(times, patience.Seconds())
	}
	if len(times) == 0 {
		return report.Run{}, fmt.Errorf("every client gave up: %w", clients.LastFatal)
	}
	run := report.Run{Figures: measured}
	measured[overFloor] = report.Quantile(times, 1) / floor.Seconds()
	measured[failed] = float64(db.Failed)
	measured[errorsSeen] = float64(clients.Errors)
	measured[leftBehind] = float64(affected - clients.Recovered)
	measured[peakPending] = float64(db.PeakPending)
	if t.proxy.Gate != nil {
		measured[peakLimit] = float64(peak.AdaptiveLimit)
		measured[overLimit] = float64(db.PeakPending) / float64(peak.AdaptiveLimit)
	}
	if t.Name == Headline {
		run.Curve = report.Curve(times)
	}
	return run, nil
}

func (t *trial) redeploy() error { return t.server.Restart(time.Second, sim.StorageLost) }

// switchBackend moves the balancer to an instance that lacks the lost shapes. A
// write to every table then brings all the old instance's polls back at once,
// which is harder on a proxy than waiting for their timeouts.
func (t *trial) switchBackend() error {
	lost, _ := t.lost()
	old := t.electric
	t.electric = old.Replica()
	t.cleanup = append(t.cleanup, t.electric.Stop)
	t.electric.Drop(lost...)
	t.front.Switch(t.electric)
	old.Change(t.tables...)
	return nil
}

// closeConnections is a restart behind something that keeps the port open.
func (t *trial) closeConnections() error {
	lost, _ := t.lost()
	t.server.Bounce(func() { t.electric.Drop(lost...) })
	return nil
}

func (t *trial) migrate() error {
	lost, _ := t.lost()
	t.electric.Drop(lost...)
	return nil
}
