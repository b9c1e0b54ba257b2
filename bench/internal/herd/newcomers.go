package herd

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/gatekeeper/gatekeeper/bench/internal/report"
	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/internal/sim"
)

const newcomerEvery = 50 * time.Millisecond

// newcomers are clients that subscribe, during a herd, to shapes that are ready.
// Each is timed from its first request until it is up to date, retries included.
type newcomers struct {
	*trial
	stop    context.CancelFunc
	running sync.WaitGroup

	cutTable string // the shape whose answer was cut
	cutEpoch int    // gatekeeper's, at the cut
	err      error

	mu     sync.Mutex
	delays []float64 // in milliseconds
}

// welcome starts the arrivals, if the scenario has any. If it has a cut, they
// start with that.
func (t *trial) welcome(ctx context.Context, affected int) *newcomers {
	n := &newcomers{trial: t}
	var arriving context.Context
	arriving, n.stop = context.WithCancel(ctx)
	if !t.newcomers {
		return n
	}
	n.running.Go(func() {
		if t.cut {
			if n.err = n.cutOne(arriving, affected/3); n.err != nil {
				return
			}
		}
		for pause.For(arriving, newcomerEvery) == nil {
			if table := n.pick(); table != "" {
				n.running.Go(func() {
					delay, _ := n.subscribe(ctx, table, nil)
					n.mu.Lock()
					defer n.mu.Unlock()
					n.delays = append(n.delays, delay.Seconds()*1000)
				})
			}
		}
	})
	return n
}

// cutOne has one answer cut, once so many clients have recovered. It fails if none
// is, because the trial would then show no new epoch whatever the gate does.
func (n *newcomers) cutOne(ctx context.Context, recovered int) error {
	await := func(count int) error {
		return n.crowd.Await(ctx, func(s sim.CrowdStats) bool { return s.Recovered >= count })
	}
	// The shape is picked early, so that its own client is past the read that is cut.
	if err := await((recovered + 1) / 2); err != nil {
		return err
	}
	table := n.pick()
	if err := await(recovered); err != nil {
		return err
	}
	status, err := n.proxy.Status(ctx)
	if err != nil {
		return err
	}
	n.cutTable, n.cutEpoch = table, status.Epoch
	n.electric.Cut(n.cutTable)
	// Only an answer from the upstream can be cut, and the gate has kept this shape's.
	// A reload passes over those, and is otherwise treated like any newcomer's read.
	if _, broke := n.subscribe(ctx, n.cutTable, http.Header{"Cache-Control": {"no-cache"}}); !broke {
		return errors.New("the answer that was to be cut arrived whole")
	}
	return nil
}

// pick returns a table whose shape is ready, or "" while those are rare.
func (n *newcomers) pick() string {
	for range 50 {
		if table := n.tables[rand.N(len(n.tables))]; table != n.cutTable && n.electric.Ready(table) {
			return table
		}
	}
	return ""
}

// subscribe returns how long one client takes, on a new connection, and whether any
// of its requests failed. It retries one that is cut before the headers have reached
// it, and gives up on one that is cut later.
func (n *newcomers) subscribe(ctx context.Context, table string, header http.Header) (took time.Duration, broke bool) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	client := sim.Client{Shape: sim.Shape{Table: table}, Header: header, Once: true}
	crowd := sim.NewCrowd(sim.CrowdOptions{URL: "http://" + n.proxy.Addr, Seed: rand.Uint64()}, []sim.Client{client})
	defer crowd.Close()
	crowd.Wait(ctx)
	stats := crowd.Stats()
	broke = stats.Errors+stats.Fatal > 0
	if times := crowd.Recoveries(); len(times) > 0 {
		return times[0], broke
	}
	return patience, broke
}

// finish ends the arrivals, and waits for those under way.
func (n *newcomers) finish(ctx context.Context) (figures, error) {
	n.stop()
	n.running.Wait()
	measured := make(figures)
	if len(n.delays) > 0 {
		measured[newcomerP99] = report.Quantile(n.delays, 0.99)
	}
	if n.cutTable == "" || n.err != nil {
		return measured, n.err
	}
	status, err := n.proxy.Status(ctx)
	measured[epochs] = float64(status.Epoch - n.cutEpoch)
	return measured, err
}
