package order

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/gatekeeper/gatekeeper/bench/internal/report"
	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/internal/sim"
)

const (
	priorityHeader = "X-Priority"
	loopback       = "127.0.0.0/8"
	outage         = time.Second
	// settling lets the rush of the clients' arrival pass before the redeploy.
	settling = 3 * time.Second
	// patience is how long a trial may take.
	patience = 150 * time.Second
)

// A trial is one scenario's simulator and users.
type trial struct {
	Scenario
	workload
	network  *sim.Network // nil for sockets
	electric *sim.Electric
	server   *sim.Server
}

func (s Scenario) simulatedDatabase() sim.DatabaseOptions {
	return sim.DatabaseOptions{Cores: s.cores, Contention: 0.01}
}

// newTrial starts the simulator, whose server the caller must close.
func (s Scenario) newTrial(rng *rand.Rand, database sim.DatabaseOptions, network *sim.Network) (t *trial, err error) {
	t = &trial{Scenario: s, workload: s.draw(rng), network: network}
	t.electric = sim.New(sim.Options{
		Pool: s.pool, Database: sim.NewDatabase(database),
		SnapshotOf: func(shape sim.Shape) sim.Snapshot { return t.costs[shape] },
	})
	t.server, err = sim.Serve(t.electric, sim.ServerOptions{Network: network, RoundTrip: s.roundTrip})
	return t, err
}

// run sends the users through the proxy at url, and times them.
func (t *trial) run(ctx context.Context, url string) (report.Run, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	clients := t.clients()
	crowd := sim.NewCrowd(sim.CrowdOptions{URL: url, Network: t.network}, clients)
	defer crowd.Close()

	var down time.Duration
	if !t.fresh {
		if err := t.electric.Await(ctx, func(s sim.Stats) bool { return s.Parked >= len(t.costs) }); err != nil {
			return report.Run{}, fmt.Errorf("park the clients: %w", err)
		}
		if err := pause.For(ctx, settling); err != nil {
			return report.Run{}, err
		}
		t.electric.ResetStats()
		crowd.Mark()
		marked := time.Now()
		if err := t.server.Restart(outage, sim.StorageLost); err != nil {
			return report.Run{}, err
		}
		down = time.Since(marked)
	}

	if err := crowd.Await(ctx, func(s sim.CrowdStats) bool { return s.Recovered == len(clients) || s.Fatal > 0 }); err != nil {
		return report.Run{}, fmt.Errorf("wait for the clients: %w", err)
	}
	if err := crowd.Stats().LastFatal; err != nil {
		return report.Run{}, fmt.Errorf("a client gave up: %w", err)
	}
	return t.measure(crowd, down), nil
}

// clients returns one for each shape of each user, in that order.
func (t *trial) clients() (all []sim.Client) {
	for i, u := range t.users {
		clients := sim.Newcomers(u.shapes...)
		if !t.fresh {
			clients = t.electric.SeedShapes(u.shapes...)
		}
		for _, c := range clients {
			c.Addr, c.Join = sim.Addr(i), u.join
			if u.urgent {
				c.Header = http.Header{priorityHeader: {"high"}}
			}
			all = append(all, c)
		}
	}
	return all
}

// measure takes the figures. The time for which the upstream was down does not count.
func (t *trial) measure(crowd *sim.Crowd, down time.Duration) report.Run {
	var (
		clients = crowd.Clients()
		late    = slices.ContainsFunc(t.users, func(u user) bool { return u.join > 0 })
		times   []float64
		sum     float64
	)
	for _, u := range t.users {
		slowest := slices.MaxFunc(clients[:len(u.shapes)], func(a, b sim.ClientStats) int { return cmp.Compare(a.Took, b.Took) })
		if clients = clients[len(u.shapes):]; u.join > 0 || !late {
			times = append(times, (slowest.Took - down).Seconds())
			sum += times[len(times)-1]
		}
	}

	db := t.electric.Stats()
	figures := map[report.Figure]float64{
		mean: sum / float64(len(times)), last: slices.Max(times),
		failed: float64(db.Failed), errorsSeen: float64(crowd.Stats().Errors), peakPending: float64(db.PeakPending),
	}
	if workers := cmp.Or(t.cores, t.pool); !t.fresh && !t.Real() {
		floor, longest := t.floor(workers)
		figures[overIdeal] = figures[mean] / t.ideal(workers).Seconds()
		figures[overFloor] = figures[last] / floor.Seconds()
		figures[overBound] = (figures[last] - longest.Seconds()) / floor.Seconds()
	}
	run := report.Run{Figures: figures}
	if t.Name == Headline {
		run.Curve = report.Curve(times)
	}
	return run
}
