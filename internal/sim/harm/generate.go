package harm

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// Generate returns the scenario of a seed: kinds of shape that differ in number,
// cost, popularity and fate, under up to three faults in a row. Its name describes it.
func Generate(seed uint64) Scenario {
	g := generator{Rand: rand.New(rand.NewPCG(seed, 1))}
	s := Scenario{Backends: g.IntN(2), Writes: 10 + g.IntN(100), Lasts: 5 * time.Second}
	for i := range 2 + g.IntN(7) {
		s.Groups = append(s.Groups, g.kind("t"+strconv.Itoa(i), i == 0)...)
	}

	var events []event
	for range 1 + g.IntN(3) {
		fault, calm := g.fault(s.Backends > 0), g.upTo(6*time.Second)
		if events != nil {
			events = append(events, func(w *world) {
				w.electric().Write(w.written...)
				w.sleep(calm)
			})
		}
		events = append(events, fault)
	}
	s.event = func(w *world) {
		for _, e := range events {
			e(w)
		}
	}
	s.Name = strings.Join(g.notes, "; ")
	return s
}

type generator struct {
	*rand.Rand
	notes []string
}

func (g *generator) note(format string, args ...any) {
	g.notes = append(g.notes, fmt.Sprintf(format, args...))
}

func (g *generator) upTo(d time.Duration) time.Duration {
	return time.Duration(1+g.Int64N(d.Milliseconds())) * time.Millisecond
}

// kind returns the groups of one table.
func (g *generator) kind(table string, spared bool) []Group {
	group := Group{Shapes: sim.Shapes(table, 5+g.IntN(120)), Snapshot: taking(g.upTo(600 * time.Millisecond))}
	if g.IntN(4) == 0 {
		group.Shapes, group.Clients = group.Shapes[:5], 2+g.IntN(20)
	}
	describe := func(what string) {
		g.note("%s: %d×%d of %v %s", table, len(group.Shapes), max(1, group.Clients), group.Snapshot.Time, what)
	}
	switch roll := g.IntN(12); {
	case spared || roll < 3:
		describe("spared")
	case roll == 3:
		group.Start, group.Join = Resuming, g.upTo(2*time.Second)
		describe("resuming")
	case roll < 6:
		subqueries := Group{Shapes: sim.Subqueries(table, 1+g.IntN(30)), Fate: Recovering, Snapshot: taking(g.upTo(2 * time.Second))}
		describe(fmt.Sprintf("spared, and %d subqueries of %v", len(subqueries.Shapes), subqueries.Snapshot.Time))
		return []Group{group, subqueries}
	case roll < 9:
		group.Fate = Recovering
		describe("lost")
	case roll == 9:
		group.Fate, group.Start, group.Join = Recovering, Creating, g.upTo(2*time.Second)
		describe("new")
	case roll == 10:
		group.Fate, group.Snapshot.Fail = Abandoned, []int{http.StatusServiceUnavailable, http.StatusInternalServerError}[g.IntN(2)]
		describe("failing with " + strconv.Itoa(group.Snapshot.Fail))
	default:
		group.Fate, group.Snapshot.Hang = Abandoned, true
		describe("hanging")
	}
	return []Group{group}
}

func (g *generator) fault(balanced bool) event {
	length := g.upTo(3 * time.Second)
	switch roll := g.IntN(8); {
	case roll == 0:
		g.note("a blip of %v", length)
		return blip(length)
	case roll == 1:
		n := 1 + g.IntN(50)
		g.note("%d cuts", n)
		return cut(n)
	case roll == 2:
		g.note("a migration")
		return lose
	case roll == 3:
		g.note("a bounce after %v", length/5)
		return bounce(length / 5)
	case roll == 4 && balanced:
		g.note("a silent switch")
		return replace
	case roll == 5 && balanced:
		status := []int{http.StatusNotFound, http.StatusBadGateway, http.StatusGatewayTimeout}[g.IntN(3)]
		g.note("a router's %d for %v", status, length)
		return unroute(status, length)
	case roll == 6 && balanced:
		g.note("a successor after %v", length)
		return succeed(length)
	}
	g.note("a restart of %v, balanced: %v", length, balanced)
	return restart(length)
}
