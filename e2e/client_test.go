package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

func TestElectricsClientSyncsAcrossRefusalsAndLostStorage(t *testing.T) {
	for _, mode := range []string{"poll", "sse"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			const secret = "open-sesame"
			tables := sim.Tables(12)
			follow := node(t, "follow.js")
			s := newStack(t, sim.Options{Secret: secret, Snapshot: sim.Snapshot{Time: 50 * time.Millisecond}},
				"INITIAL_LIMIT=4", "MAX_WAIT=0s")
			follow.Args = slices.Concat(follow.Args, []string{s.gate.URL, secret, mode}, tables)
			copies := &replica{t: t, rows: make(map[string][]row)}

			// The database is frozen until a client has been refused, so that
			// one is on any machine.
			thawAfterRefusal := func() {
				before := s.metric("gatekeeper_refused_total", "reason=full")
				gatetest.Eventually(t, func() error {
					if s.metric("gatekeeper_refused_total", "reason=full") == before {
						return fmt.Errorf("nobody was refused: %+v", s.electric.Stats())
					}
					return nil
				})
				s.electric.Thaw()
			}
			syncAndChange := func() {
				must(t, s.electric.Await(patience(t), func(stats sim.Stats) bool { return stats.Done == len(tables) }))
				shapes := s.electric.Seed(tables...) // only to read their handles
				rows := 1 + s.electric.Database().Writes(shapes[0].Shape)
				copies.await(shapes, rows)
				s.electric.Change(tables...)
				copies.await(shapes, rows+1)
				expect(t, "snapshots started", s.electric.Stats().Started, len(tables))
				expectWithin(t, "snapshots pending at once", s.electric.Stats().PeakPending, 1, 4)
			}

			s.electric.Freeze()
			background(t, follow, copies.apply)
			thawAfterRefusal()
			syncAndChange()

			s.awaitParked(len(tables))
			s.electric.Freeze()
			s.electric.ResetStats()
			must(t, s.server.Restart(500*time.Millisecond, sim.StorageLost))
			thawAfterRefusal()
			syncAndChange()
		})
	}
}

// A replica is what follow.js has printed of each table.
type replica struct {
	t *testing.T

	mu   sync.Mutex
	rows map[string][]row
}

// A row's title is the handle of the shape that it came from.
type row struct {
	ID    int
	Title string
}

func (r *replica) apply(line string) {
	var update struct {
		Table, Error string
		Rows         []row
	}
	if err := json.Unmarshal([]byte(line), &update); err != nil || update.Error != "" {
		r.t.Errorf("the client printed %s", line)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rows[update.Table] = update.Rows
}

// await waits until each table holds the first n rows of its shape, and no others.
func (r *replica) await(shapes []sim.Client, n int) {
	r.t.Helper()
	gatetest.Eventually(r.t, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, shape := range shapes {
			var want []row
			for id := range n {
				want = append(want, row{id, shape.Handle})
			}
			if got := r.rows[shape.Table]; !slices.Equal(got, want) {
				return fmt.Errorf("the client's %s is %v, want %v", shape.Table, got, want)
			}
		}
		return nil
	})
}
