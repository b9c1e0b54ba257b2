// Package switchover measures a move to another instance under full load: by
// "gatekeeper switch", and by HAProxy's swap of its backend.
package switchover

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/gatekeeper/gatekeeper/bench/internal/peer"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/internal/sim"
)

const (
	shapes   = 1600
	snapshot = 250 * time.Millisecond
	pool     = 16
	// floor is the database's own time for all the snapshots.
	floor = shapes * snapshot / pool
	// takeover is how long a successor needs once the old instance has stopped.
	takeover = 500 * time.Millisecond

	settling = 2 * time.Second
	patience = 150 * time.Second

	separate = "separate-storage"
	shared   = "shared-storage"
)

const (
	worstLag  report.Figure = "Furthest behind, s"
	lag99     report.Figure = "Lag p99, s"
	errorsMet report.Figure = "Client errors"
	failed    report.Figure = "Failed snapshots"
	refetches report.Figure = "Most refetches of a client"
	took      report.Figure = "Whole switch, s"
)

// Tables returns the cases, with their targets.
func Tables() []report.Table {
	peers := []string{peer.Gatekeeper, peer.HAProxyReplay}
	targets := func(lag time.Duration, refetch float64) []report.Target {
		return []report.Target{
			report.Typically(worstLag, lag.Seconds()), report.Always(errorsMet, 0), report.Always(failed, 0),
			report.Always(refetches, refetch), report.Typically(took, 1.25*floor.Seconds()+3),
		}
	}
	return []report.Table{{
		Name:    "switch",
		Columns: []report.Figure{worstLag, lag99, errorsMet, failed, refetches, took},
		Cases: []report.Case{
			{Name: separate, Peers: peers, Targets: targets(time.Second, 1)},
			{Name: shared, Peers: peers, Targets: targets(time.Second+takeover, 0)},
		},
	}}
}

// Options applies to every case.
type Options struct {
	Binary   string   // gatekeeper's
	Settings []string // added to its own
	Verbose  bool     // print the command's progress, and gatekeeper's log
}

// Play measures the named case once through the named peer.
func Play(ctx context.Context, name, through string, opts Options) (report.Run, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()

	followed := sim.Shapes("todos", shapes)
	old := sim.New(sim.Options{Pool: pool, Snapshot: sim.Snapshot{Time: snapshot}})
	clients := old.SeedShapes(followed...)
	target := old.Sibling()
	if name == shared {
		target = old.Successor(takeover)
	}
	from, err := sim.Listen(old)
	if err != nil {
		return report.Run{}, err
	}
	defer from.Close()
	to, err := sim.Listen(target)
	if err != nil {
		return report.Run{}, err
	}
	defer to.Close()

	front, err := start(ctx, through, from.URL, to.URL, opts)
	if err != nil {
		return report.Run{}, err
	}
	defer front.stop()
	if opts.Verbose && front.Gate != nil {
		defer func() { fmt.Fprint(os.Stderr, front.Gate.Log()) }()
	}
	crowd := sim.NewCrowd(sim.CrowdOptions{URL: "http://" + front.Addr, Seed: rand.Uint64(), KeepRows: true}, clients)
	defer crowd.Close()
	if err := old.Await(ctx, func(s sim.Stats) bool { return s.Parked == shapes }); err != nil {
		return report.Run{}, fmt.Errorf("park the clients: %w", err)
	}

	stopWriting := write(ctx, old.Database(), followed)
	defer stopWriting()
	if err := pause.For(ctx, settling); err != nil {
		return report.Run{}, err
	}
	crowd.Mark()
	began := time.Now()
	if err := front.swap(ctx); err != nil {
		return report.Run{}, err
	}
	// HAProxy lets the polls on the old instance end, each at its next write. With
	// shared storage the old instance has to stop for the new one to hear of any.
	if name == separate {
		err = crowd.Await(ctx, func(s sim.CrowdStats) bool { return s.Recovered+s.Fatal >= shapes })
	}
	from.Close()
	if name == shared {
		err = errors.Join(pause.For(ctx, takeover), heard(ctx, crowd, target.Database(), followed))
	}
	elapsed := time.Since(began)
	if err := errors.Join(err, pause.For(ctx, settling)); err != nil {
		return report.Run{}, err
	}
	stopWriting()
	if err := await(ctx, crowd, func(c sim.ClientStats) bool { return slices.Equal(c.Rows, target.Rows(c.Shape)) }); err != nil {
		return report.Run{}, err
	}

	lags := crowd.Lags()
	most := slices.MaxFunc(crowd.Clients(), func(a, b sim.ClientStats) int { return a.Refetches - b.Refetches })
	return report.Run{Figures: map[report.Figure]float64{
		worstLag:  lags[len(lags)-1].Seconds(),
		lag99:     lags[len(lags)*99/100].Seconds(),
		errorsMet: float64(crowd.Stats().Errors),
		failed:    float64(target.Stats().Failed),
		refetches: float64(most.Refetches),
		took:      elapsed.Seconds(),
	}}, nil
}

// write gives each shape a write a second, evenly spread, until stop.
func write(ctx context.Context, db *sim.Database, followed []sim.Shape) (stop func()) {
	const slots = 100
	ctx, cancel := context.WithCancel(ctx)
	var writing sync.WaitGroup
	writing.Go(func() {
		start, batches := time.Now(), slices.Collect(slices.Chunk(followed, len(followed)/slots))
		for i := 0; pause.For(ctx, time.Duration(i)*time.Second/slots-time.Since(start)) == nil && ctx.Err() == nil; i++ {
			db.Write(batches[i%len(batches)]...)
		}
	})
	return func() {
		cancel()
		writing.Wait()
	}
}

// heard waits until every client has had the writes made so far.
func heard(ctx context.Context, crowd *sim.Crowd, db *sim.Database, followed []sim.Shape) error {
	writes := make(map[sim.Shape]int)
	for _, shape := range followed {
		writes[shape] = db.Writes(shape)
	}
	return await(ctx, crowd, func(c sim.ClientStats) bool { return c.Latest >= writes[c.Shape] })
}

// await waits until done holds for every client.
func await(ctx context.Context, crowd *sim.Crowd, done func(sim.ClientStats) bool) error {
	for {
		if stats := crowd.Stats(); stats.Fatal > 0 {
			return fmt.Errorf("%d clients gave up: %w", stats.Fatal, stats.LastFatal)
		}
		if !slices.ContainsFunc(crowd.Clients(), func(c sim.ClientStats) bool { return !done(c) }) {
			return nil
		}
		if err := pause.For(ctx, 100*time.Millisecond); err != nil {
			return fmt.Errorf("some clients never caught up: %w", err)
		}
	}
}
