package harm

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// Generate returns the scenario of a seed: kinds of shape that differ in number,
// cost, popularity and fate, and clients that differ in how and when they ask, under
// up to four faults in a row. Its name describes it.
func Generate(seed uint64) Scenario {
	g := generator{Rand: rand.New(rand.NewPCG(seed, 1))}
	g.Scenario = Scenario{Backends: g.IntN(2), Writes: 10 + g.IntN(100), Lasts: 5 * time.Second}
	for i := range 2 + g.IntN(7) {
		g.addTable("t"+strconv.Itoa(i), i == 0)
	}

	var events []event
	g.Faults = 1 + g.IntN(4)
	for range g.Faults {
		if events != nil {
			calm := g.span(6 * time.Second)
			events = append(events, func(w *world) {
				w.electric().Write(w.written...)
				w.sleep(calm)
			})
		}
		if g.IntN(2) == 0 {
			events = append(events, g.closingFault())
		} else {
			events = append(events, g.silentFault())
		}
	}
	g.addVisitors()
	g.event = func(w *world) {
		events[0](w)
		first := w.outage
		for _, e := range events[1:] {
			e(w)
		}
		w.later = w.outage - first
	}
	g.Name = strings.Join(g.notes, "; ")
	return g.Scenario
}

type generator struct {
	*rand.Rand
	Scenario
	notes   []string
	visited []Group       // of the shapes to which newcomers will come
	length  time.Duration // of the events so far, about
	hadLong bool
}

func (g *generator) note(format string, args ...any) {
	g.notes = append(g.notes, fmt.Sprintf(format, args...))
}

func (g *generator) upTo(d time.Duration) time.Duration {
	return time.Duration(1+g.Int64N(d.Milliseconds())) * time.Millisecond
}

// span returns the length of a part of the event.
func (g *generator) span(most time.Duration) time.Duration {
	d := g.upTo(most)
	g.length += d
	return d
}

// mayBeLong reports true at most once. Two long faults would outlast a gate's MAX_WAIT,
// past which it is meant to refuse.
func (g *generator) mayBeLong() bool {
	long := !g.hadLong && g.IntN(2) == 0
	g.hadLong = g.hadLong || long
	return long
}

// addTable adds the groups of one table.
func (g *generator) addTable(table string, spared bool) {
	group := Group{Shapes: sim.Shapes(table, 5+g.IntN(120)), Snapshot: taking(g.upTo(600 * time.Millisecond))}
	if g.IntN(4) == 0 {
		group.Shapes, group.Clients = group.Shapes[:5], 2+g.IntN(20)
	}
	what, others := "spared", []Group(nil)
	switch roll := g.IntN(14); {
	case spared || roll < 3:
	case roll == 3:
		what, group.Start, group.Join = "resuming", Resuming, g.upTo(2*time.Second)
	case roll < 6:
		others = []Group{{Shapes: sim.Subqueries(table, 1+g.IntN(30)), Fate: Recovering, Snapshot: taking(g.upTo(2 * time.Second))}}
		what = fmt.Sprintf("spared, and %d subqueries of %v", len(others[0].Shapes), others[0].Snapshot.Time)
	case roll < 9:
		what, group.Fate = "lost", Recovering
	case roll == 9:
		what, group.Fate, group.Start, group.Join = "new", Recovering, Creating, g.upTo(2*time.Second)
	case roll == 10:
		group.Fate, group.Snapshot.Fail = Abandoned, []int{http.StatusServiceUnavailable, http.StatusInternalServerError}[g.IntN(2)]
		what = "failing with " + strconv.Itoa(group.Snapshot.Fail)
	case roll == 11:
		what, group.Fate, group.Snapshot.Hang = "hanging", Abandoned, true
	case roll == 12:
		// A body of this size outlasts the buffers on the way.
		what, group = "read slowly", Group{
			Shapes: group.Shapes[:1], Clients: 3, Fate: Abandoned, Start: Visiting, Join: 2 * time.Second,
			Snapshot: sim.Snapshot{Bytes: 600 << 10}, Rate: 50<<10 + g.IntN(200<<10),
		}
	default:
		what, group.Subjects, group.Shapes = "chosen by the authorizer", true, group.Shapes[:5]
		for i := range group.Shapes {
			group.Shapes[i] = sim.OwnedBy(table, userOf(table, i))
		}
	}
	switch g.IntN(6) {
	case 0:
		what, group.SSE = what+", by SSE", true
	case 1:
		group.TokenLife = 2*time.Second + g.upTo(10*time.Second)
		what += fmt.Sprint(", with tokens of ", group.TokenLife)
	}
	g.note("%s: %d×%d of %v %s", table, len(group.Shapes), max(1, group.Clients), group.Snapshot.Time, what)
	g.Groups = append(append(g.Groups, group), others...)
	if group.Start == Live && group.Fate != Abandoned && (group.Subjects || g.IntN(3) == 0) {
		g.visit(group, 3)
	}
}

// visit has newcomers come to the first n shapes of a group, unless some will already.
func (g *generator) visit(group Group, n int) {
	if !slices.ContainsFunc(g.visited, func(v Group) bool { return v.Shapes[0] == group.Shapes[0] }) {
		group.Shapes, group.Start, group.Clients = group.Shapes[:n], Visiting, 2+g.IntN(10)
		g.visited = append(g.visited, group)
	}
}

// addVisitors spreads the newcomers over the whole event, and the writes after it.
func (g *generator) addVisitors() {
	for _, group := range g.visited {
		group.Join = g.length + g.Lasts
		g.note("%d newcomers to %s", len(group.Shapes)*group.Clients, group.Shapes[0].Table)
		g.Groups = append(g.Groups, group)
	}
}
