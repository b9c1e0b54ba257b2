package herd

import (
	"context"
	"time"

	"github.com/gatekeeper/gatekeeper/bench/internal/report"
	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// outage stops Electric for 6 s and keeps its storage.
func (t *trial) outage(ctx context.Context) (report.Run, error) {
	const length = 6 * time.Second
	t.crowd.Mark()
	if t.balancer {
		t.electric.Stop()
		time.Sleep(length)
		t.electric.Start(sim.StorageKept)
	} else if err := t.server.Restart(length, sim.StorageKept); err != nil {
		return report.Run{}, err
	}
	back := time.Now()
	_, err := t.watch(ctx, patience, func() bool { return t.electric.Stats().Parked >= t.shapes })
	return report.Run{Figures: figures{
		parkedAgain: time.Since(back).Seconds(),
		errorsSeen:  float64(t.crowd.Stats().Errors),
	}}, err
}

// churn is 20 s in the life of a healthy Electric. A hundred busy shapes wear
// out its connections, two clients a second come back to shapes that have
// expired, and three shapes are rotated every 5 s.
func (t *trial) churn(ctx context.Context) (report.Run, error) {
	const seconds, busy, returning, rotated = 20, 100, 2, 3
	idle := t.electric.Seed(sim.Tables(t.shapes + seconds*returning)[t.shapes:]...)
	visitors := t.newCrowd()
	for _, client := range idle {
		visitors.Add(sim.Client{Shape: client.Shape, Once: true})
	}
	visitors.Wait(ctx)
	t.electric.Expire(0)

	before, err := t.proxy.Status(ctx)
	if err != nil {
		return report.Run{}, err
	}
	t.crowd.Mark()
	_, accepted := t.server.Connections()
	tick := 0 // tenths of a second
	after, err := t.watch(ctx, patience, func() bool {
		if tick%2 == 0 {
			t.electric.Change(t.tables[:busy]...)
		}
		if tick%(10/returning) == 0 {
			t.crowd.Add(idle[0])
			idle = idle[1:]
		}
		if tick%50 == 25 {
			t.electric.Rotate(t.tables[busy+tick:][:rotated]...)
		}
		tick++
		return tick == 10*seconds
	})
	_, nowAccepted := t.server.Connections()
	clients := t.crowd.Stats()
	return report.Run{Figures: figures{
		epochs:     float64(after.Epoch - before.Epoch),
		errorsSeen: float64(clients.Errors),
		refetches:  float64(clients.Refetches),
		reconnects: float64(nowAccepted - accepted),
	}}, err
}
