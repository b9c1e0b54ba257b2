package herd

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/bench/internal/peer"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/internal/sim"
)

const (
	// settling lets the rush of the clients' arrival pass before the fault.
	settling = 3 * time.Second
	// patience is how long anything is waited for.
	patience = 150 * time.Second
)

// Options applies to every scenario.
type Options struct {
	Binary   string   // gatekeeper's
	Settings []string // added to its own
	Verbose  bool     // print the state twice a second, and gatekeeper's log
}

// A trial is one scenario played through one peer.
type trial struct {
	Scenario
	verbose  bool
	tables   []string
	electric *sim.Electric
	server   *sim.Server   // nil behind a balancer
	front    *sim.Balancer // nil without one
	proxy    *peer.Process
	crowd    *sim.Crowd
	cleanup  []func()
}

// Play runs the scenario once through the named peer. The clients and the
// simulator together take two descriptors a client.
func (s Scenario) Play(ctx context.Context, name string, opts Options) (report.Run, error) {
	t := &trial{Scenario: s, verbose: opts.Verbose, tables: sim.Tables(s.shapes)}
	defer func() {
		for _, undo := range slices.Backward(t.cleanup) {
			undo()
		}
	}()

	upstream, err := t.startUpstream()
	if err != nil {
		return report.Run{}, err
	}
	t.proxy, err = peer.Start(ctx, name, peer.Options{
		Upstream: strings.TrimPrefix(upstream, "http://"), Cap: peer.FirstRequests,
		Binary: opts.Binary, Settings: slices.Concat(s.settings, opts.Settings),
	})
	if err != nil {
		return report.Run{}, err
	}
	t.cleanup = append(t.cleanup, t.proxy.Stop)
	if t.verbose && t.proxy.Gate != nil {
		defer func() { fmt.Fprint(os.Stderr, t.proxy.Gate.Log()) }()
	}
	if err := t.gather(ctx); err != nil {
		return report.Run{}, fmt.Errorf("park the clients: %w", err)
	}
	return s.play(t, ctx)
}

func (t *trial) startUpstream() (url string, err error) {
	t.electric = sim.New(sim.Options{Pool: t.pool, SnapshotOf: t.snapshotOf})
	if t.balancer {
		t.front = sim.NewBalancer(t.electric)
		server := httptest.NewServer(t.front)
		t.cleanup = append(t.cleanup, server.Close, t.electric.Stop)
		return server.URL, nil
	}
	if t.server, err = sim.Listen(t.electric); err != nil {
		return "", err
	}
	t.cleanup = append(t.cleanup, t.server.Close)
	return t.server.URL, nil
}

func (t *trial) newCrowd() *sim.Crowd {
	crowd := sim.NewCrowd(sim.CrowdOptions{URL: "http://" + t.proxy.Addr, Seed: rand.Uint64()}, nil)
	t.cleanup = append(t.cleanup, crowd.Close)
	return crowd
}

// gather parks the scenario's clients on shapes that exist.
func (t *trial) gather(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	started := time.Now()
	t.crowd = t.newCrowd()
	clients, parked := t.electric.Seed(t.tables...), 0
	for batch := range slices.Chunk(clients, 1000) {
		t.crowd.Add(batch...)
		parked += len(batch)
		if err := t.electric.Await(ctx, func(s sim.Stats) bool { return s.Parked >= parked }); err != nil {
			return err
		}
	}
	t.crowd.Add(slices.Repeat(clients[:t.popular], 49)...)
	if t.cold {
		return pause.For(ctx, time.Second-time.Since(started))
	}
	return pause.For(ctx, settling)
}

// watch calls done ten times a second, until it says so or limit has passed. It
// returns the highest figures that gatekeeper gave meanwhile.
func (t *trial) watch(ctx context.Context, limit time.Duration, done func() bool) (peak peer.Status, err error) {
	for start, i := time.Now(), 0; ; i++ {
		status, err := t.proxy.Status(ctx)
		if err != nil {
			return peak, err
		}
		peak.Epoch = status.Epoch
		peak.Waiting = max(peak.Waiting, status.Waiting)
		peak.AdaptiveLimit = max(peak.AdaptiveLimit, status.AdaptiveLimit)
		if t.verbose && i%5 == 0 {
			db, clients := t.electric.Stats(), t.crowd.Stats()
			fmt.Fprintf(os.Stderr, "%5.1fs busy=%d pending=%d done=%d failed=%d refused=%d parked=%d  recovered=%d errors=%v fatal=%d  gate=%+v\n",
				time.Since(start).Seconds(), db.Busy, db.Pending, db.Done, db.Failed, db.Refused, db.Parked,
				clients.Recovered, clients.ByStatus, clients.Fatal, status)
		}
		if done() || time.Since(start) >= limit {
			return peak, nil
		}
		if err := pause.For(ctx, 100*time.Millisecond); err != nil {
			return peak, err
		}
	}
}
