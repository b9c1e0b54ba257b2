package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

func TestElectricsClientFollowsASwitchThereAndBack(t *testing.T) {
	for name, gates := range map[string]int{"alone": 1, "in a fleet": 3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			follow := node(t, "switch.js")
			s := newSwitchStack(t, gates)
			tables := sim.Tables(4)
			follow.Args = slices.Concat(follow.Args, []string{s.url, switchSecret}, tables)
			copies := &switchCopies{t: t, rows: make(map[switchFollower][]switchRow)}
			for _, table := range tables {
				for _, way := range []string{"poll", "sse", "subsets"} {
					copies.followers = append(copies.followers, switchFollower{table, way})
				}
			}
			background(t, follow, copies.apply)

			copies.await(s.blue)
			for _, target := range []*switchInstance{s.green, s.blue} {
				command, done := s.to(target), make(chan struct{})
				go func() {
					defer close(done)
					for i := 0; i < 60 && pause.For(t.Context(), 50*time.Millisecond) == nil; i++ {
						copies.write(target, "poll", "subsets")
					}
				}()
				command.ends(0, "may be stopped")
				<-done
				copies.await(target)
				copies.write(target, "sse")
				copies.await(target)
			}
		})
	}
}

// A switchFollower is one of the streams of switch.js.
type switchFollower struct{ Table, Way string }

func (f switchFollower) shape() sim.Shape { return sim.Shape{Table: f.Table + "_" + f.Way} }

// A switchRow's title is the handle of the shape that it came from.
type switchRow struct {
	ID    int
	Title string
}

// switchCopies is what switch.js has printed.
type switchCopies struct {
	t         *testing.T
	followers []switchFollower

	mu   sync.Mutex
	rows map[switchFollower][]switchRow
}

func (c *switchCopies) apply(line string) {
	var update struct {
		switchFollower
		Error string
		Rows  []switchRow
	}
	if err := json.Unmarshal([]byte(line), &update); err != nil || update.Error != "" {
		c.t.Errorf("the client printed %s", line)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rows[update.switchFollower] = update.Rows
}

// write is not for SSE during a switch: a client that is behind each time that it
// connects gives that up for long polls.
func (c *switchCopies) write(on *switchInstance, ways ...string) {
	for _, f := range c.followers {
		if slices.Contains(ways, f.Way) {
			on.Write(f.shape())
		}
	}
}

// await waits until each follower has only rows of its shape on that instance: all
// of them, or with changes only, the subset and a new write.
func (c *switchCopies) await(on *switchInstance) {
	c.t.Helper()
	for _, f := range c.followers {
		query := "offset=now&table=" + f.shape().Table
		if f.Way == "subsets" {
			query += "&log=changes_only"
		}
		handle := newUser(c.t, on.server.URL, switchSecret).get(query).handle()
		latest := on.Database().Writes(f.shape())
		gatetest.Eventually(c.t, func() error {
			c.mu.Lock()
			defer c.mu.Unlock()
			rows := c.rows[f]
			right := len(rows) == latest+1
			if f.Way == "subsets" {
				on.Write(f.shape()) // it hears of no write from before its shape's creation
				right = slices.ContainsFunc(rows, func(r switchRow) bool { return r.ID > latest })
			}
			if right && slices.Contains(rows, switchRow{0, handle}) && !slices.ContainsFunc(rows, func(r switchRow) bool { return r.Title != handle }) {
				return nil
			}
			return fmt.Errorf("%v has %v, want rows up to %d under the handle %s", f, rows, latest, handle)
		})
	}
}
