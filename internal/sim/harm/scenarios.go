package harm

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// tables is how many a scenario's shapes are spread over.
const tables = 10

// A Scale multiplies the number of shapes in a scenario.
type Scale float64

func (x Scale) of(n int) int { return max(1, int(float64(n)*float64(x))) }

// shapes returns n shapes, times the scale, spread over the tables.
func (x Scale) shapes(n int, of func(table string, n int) []sim.Shape) (shapes []sim.Shape) {
	for _, table := range sim.Tables(tables) {
		shapes = append(shapes, of(table, x.of(n/tables))...)
	}
	return shapes
}

func (x Scale) group(n int, fate Fate) Group {
	return Group{Shapes: x.shapes(n, sim.Shapes), Fate: fate, Snapshot: taking(250 * time.Millisecond)}
}

func (g Group) starting(start Start) Group {
	g.Start = start
	return g
}

func taking(d time.Duration) sim.Snapshot { return sim.Snapshot{Time: d} }

// Named returns the scenario of that name. There must be one.
func Named(name string, scale Scale) Scenario {
	all := slices.Concat(Disturbances(scale), Losses(scale), Overlaps())
	return all[slices.IndexFunc(all, func(s Scenario) bool { return s.Name == name })]
}

// busy gives the scenarios a steady flow of writes, where they name none.
func (x Scale) busy(scenarios []Scenario) []Scenario {
	for i := range scenarios {
		s := &scenarios[i]
		s.Writes, s.Lasts = cmp.Or(s.Writes, x.of(200)), cmp.Or(s.Lasts, 5*time.Second)
	}
	return scenarios
}

// Disturbances are events that spare most clients, or all.
func Disturbances(x Scale) []Scenario {
	spared := func(n int, others ...Group) []Group { return append(others, x.group(n, Spared)) }
	broken := func(start Start, snapshot sim.Snapshot) Group {
		return Group{Shapes: sim.Shapes("broken", 50), Fate: Abandoned, Start: start, Snapshot: snapshot}
	}
	ownTables := Group{Start: Resuming}
	for _, table := range sim.Tables(x.of(3000)) {
		ownTables.Shapes = append(ownTables.Shapes, sim.Shape{Table: table})
	}
	subqueries := Group{Shapes: x.shapes(300, sim.Subqueries), Fate: Recovering, Snapshot: taking(2 * time.Second)}

	scenarios := []Scenario{
		{Name: "start", Groups: []Group{x.group(9000, Spared).starting(Resuming)}},
		{Name: "start-tables", Groups: []Group{ownTables}},
		{Name: "blip", Groups: spared(4000), event: blip(300 * time.Millisecond)},
		{Name: "waves", Groups: spared(2000), event: waves},
		{Name: "cuts", Groups: spared(5000), event: cut(10), Gentle: true, Lasts: 10 * time.Second},
		{Name: "subqueries", Groups: spared(2700, subqueries), event: restart(time.Second)},
		{Name: "hanging", Groups: spared(950, broken(Live, sim.Snapshot{Hang: true})), event: restart(time.Second)},
		{
			Name: "failing", Gentle: true, Lasts: 40 * time.Second, Writes: x.of(50),
			Groups: spared(950, broken(Dead, sim.Snapshot{Time: 250 * time.Millisecond, Fail: http.StatusServiceUnavailable})),
		},
		{Name: "router-blink", Groups: spared(1000), Backends: 1, event: blink},
		{Name: "successor", Groups: spared(2000), Backends: 1, event: succeed(2*time.Second, false)},
	}
	for _, status := range []int{http.StatusNotFound, http.StatusBadGateway, 530} {
		scenarios = append(scenarios,
			Scenario{Name: "router-" + strconv.Itoa(status), Groups: spared(1000), Backends: 1, event: unroute(status, 2*time.Second)})
	}
	return append(x.busy(scenarios), x.crowding()...)
}

// crowding is where some clients could take from others the permits that they need.
func (x Scale) crowding() []Scenario {
	second := func(g Group) Group {
		g.Join = time.Second
		return g
	}
	unborn := Group{Shapes: sim.Shapes("new", 100), Start: Creating, Fate: Abandoned}
	// The downloads take 80 s.
	slow := Group{Shapes: sim.Shapes("large", 320), Start: Creating, Fate: Abandoned, Snapshot: sim.Snapshot{Bytes: 1 << 20}, Rate: 13 << 10}
	newcomers := Group{Shapes: sim.Shapes("new", 20), Start: Creating, Join: 10 * time.Second, Snapshot: taking(50 * time.Millisecond)}
	return []Scenario{
		{Name: "read-only", Groups: []Group{unborn, second(x.group(1000, Spared).starting(Resuming))}, event: readOnly, Gentle: true},
		{Name: "read-only-joining", Groups: []Group{unborn, second(x.group(200, Spared).starting(Joining))}, event: readOnly, Gentle: true},
		{Name: "downloads", Groups: []Group{slow, newcomers}, Gentle: true},
	}
}

// Losses are events that lose shapes, each of them in a way that is hard to notice.
func Losses(x Scale) []Scenario {
	all := []Group{x.group(2000, Recovering)}
	// Nothing tells the lost tenth from the others.
	lost, kept := Group{Fate: Recovering, Snapshot: taking(time.Second)}, Group{}
	for i, shape := range x.shapes(4000, sim.Shapes) {
		if i%10 == 0 {
			lost.Shapes = append(lost.Shapes, shape)
		} else {
			kept.Shapes = append(kept.Shapes, shape)
		}
	}
	return x.busy([]Scenario{
		{Name: "redeploy", Groups: all, event: restart(time.Second)},
		{Name: "migration", Groups: all, event: lose},
		{Name: "bounce", Groups: all, event: bounce(220 * time.Millisecond)},
		{Name: "silent", Groups: all, Backends: 1, event: replace},
		{Name: "tenth", Groups: []Group{lost, kept}, Backends: 1, event: replace},
	})
}

// Clog is a restart behind an open port, soon after a blip. It loses the shapes of two
// tables, and the snapshots of one of them hang.
func Clog() Scenario {
	return Scenario{
		Name: "clog", Writes: 50, Lasts: 5 * time.Second,
		Groups: []Group{
			{Shapes: sim.Shapes("spared", 100)},
			{Shapes: sim.Shapes("hanging", 57), Fate: Abandoned, Snapshot: sim.Snapshot{Hang: true}},
			{Shapes: sim.Shapes("lost", 84), Fate: Recovering, Snapshot: taking(314 * time.Millisecond)},
		},
		event: func(w *world) {
			blip(342 * time.Millisecond)(w)
			w.sleep(settling)
			bounce(186 * time.Millisecond)(w)
		},
	}
}

// Overlaps have two instances serve at once, each with its own handles.
func Overlaps() []Scenario {
	return []Scenario{
		{Name: "overlap", Groups: []Group{Scale(1).group(50, Recovering)}, event: overlap, Gentle: true, Writes: 50, Lasts: 80 * time.Second},
		{Name: "sticky", Groups: []Group{{Shapes: sim.Shapes("t", 50), Clients: 4}}, Backends: 2, Gentle: true, Writes: 25, Lasts: 40 * time.Second},
	}
}
