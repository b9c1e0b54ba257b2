package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

// A clientPlan is one of the clients that share.js runs. It joins after Join milliseconds.
type clientPlan struct {
	Table   string            `json:"table"`
	Headers map[string]string `json:"headers"`
	Join    int               `json:"join"`
	SSE     bool              `json:"sse"`
	// A client with a User sends a token that is made anew every TokenSlot milliseconds.
	User      string `json:"user"`
	TokenSlot int64  `json:"tokenSlot"`
	// MayFail keeps an error of this client from failing the test.
	MayFail bool `json:"-"`
}

// clientsOf returns n clients like plan for each of the tables.
func clientsOf(plan clientPlan, n int, tables ...string) (plans []clientPlan) {
	for _, plan.Table = range tables {
		plans = append(plans, slices.Repeat([]clientPlan{plan}, n)...)
	}
	return plans
}

// clientCopies is what share.js has printed of each client's rows.
type clientCopies struct {
	t     *testing.T
	plans []clientPlan

	mu       sync.Mutex
	rows     map[int][]copiedRow
	first    map[int][]copiedRow // when the client was first up to date
	failures map[int]int         // the status on which it gave up, or 0 for another cause
}

// A copiedRow's title is the handle of the shape that it came from.
type copiedRow struct {
	ID    int
	Title string
}

// runClients starts the clients in a process of their own, so that they know nothing
// of what earlier clients have seen.
func runClients(t *testing.T, base string, plans []clientPlan) *clientCopies {
	t.Helper()
	text, err := json.Marshal(plans)
	must(t, err)
	copies := &clientCopies{
		t: t, plans: plans,
		rows: make(map[int][]copiedRow), first: make(map[int][]copiedRow), failures: make(map[int]int),
	}
	background(t, node(t, "share.js", base, string(text)), copies.apply)
	return copies
}

func (c *clientCopies) apply(line string) {
	var update struct {
		Client, Status int
		Error          string
		Rows           []copiedRow
	}
	err := json.Unmarshal([]byte(line), &update)
	if plan := c.plans[update.Client]; (err != nil || update.Error != "" && !plan.MayFail) && c.t.Context().Err() == nil {
		c.t.Errorf("the client %+v printed %s", plan, line)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if update.Error != "" {
		c.failures[update.Client] = update.Status
		return
	}
	if _, ok := c.first[update.Client]; !ok {
		c.first[update.Client] = update.Rows
	}
	c.rows[update.Client] = update.Rows
}

func (c *clientCopies) started() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.rows)
}

// failed returns the status on which each client has given up, for those that have.
func (c *clientCopies) failed() map[int]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.failures)
}

// await waits until each client holds all the rows of its shape, and no others.
func (c *clientCopies) await(e *sim.Electric, shapeOf func(client int) sim.Shape) {
	c.t.Helper()
	c.awaitAllBut(0, e, shapeOf)
}

// awaitTables is await for clients that follow their whole tables.
func (c *clientCopies) awaitTables(e *sim.Electric) {
	c.t.Helper()
	c.await(e, c.table)
}

func (c *clientCopies) table(client int) sim.Shape { return sim.Shape{Table: c.plans[client].Table} }

// awaitAllBut is await that excuses up to spare clients of each shape.
func (c *clientCopies) awaitAllBut(spare int, e *sim.Electric, shapeOf func(client int) sim.Shape) {
	c.t.Helper()
	gatetest.Eventually(c.t, func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		wrong := make(map[sim.Shape]int)
		for client := range c.plans {
			shape := shapeOf(client)
			if got, want := c.rows[client], currentRows(e, shape); !slices.Equal(got, want) {
				if wrong[shape]++; wrong[shape] > spare {
					return fmt.Errorf("client %d of %v has %v, want %v", client, shape, got, want)
				}
			}
		}
		return nil
	})
}

// expectCurrentAtOnce waits for the clients, and checks that none of them was up to
// date before it had all the rows that its shape has now.
func (c *clientCopies) expectCurrentAtOnce(e *sim.Electric, shapeOf func(client int) sim.Shape) {
	c.t.Helper()
	c.await(e, shapeOf)
	c.mu.Lock()
	defer c.mu.Unlock()
	for client, got := range c.first {
		if want := currentRows(e, shapeOf(client)); !slices.Equal(got, want) {
			c.t.Errorf("client %d of %v was up to date with %v, want %v", client, shapeOf(client), got, want)
		}
	}
}

// currentRows returns what a client of the shape should hold. It creates the shape if
// there is none.
func currentRows(e *sim.Electric, shape sim.Shape) (rows []copiedRow) {
	handle := e.SeedShape(shape).Handle
	for _, row := range e.Rows(shape) {
		rows = append(rows, copiedRow{row.ID, handle})
	}
	return rows
}
