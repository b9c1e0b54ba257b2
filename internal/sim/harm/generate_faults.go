package harm

import (
	"net/http"
	"strconv"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

var mishaps = [...]string{
	sim.LostPoll: "a lost poll", sim.LostRequest: "a lost request", sim.StalledBody: "a stalled body",
	sim.CutBody: "a cut body", sim.UnframedCut: "a cut body with no length", sim.HiddenCut: "a hidden cut",
}

// closingFault returns one that drops connections or shapes.
func (g *generator) closingFault() event {
	length, balanced := g.span(3*time.Second), g.Backends > 0
	switch roll := g.IntN(10); {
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
		slow := g.mayBeLong()
		g.note("a successor after %v, with a slow SIGTERM: %v", length, slow)
		return succeed(length, slow)
	case roll == 7, roll == 8:
		g.note("the proxy's restart of %v, graceful: %v", length/10, roll == 7)
		return restartProxy(roll == 7, length/10)
	}
	g.note("a restart of %v, balanced: %v", length, balanced)
	return restart(length)
}

// silentFault returns one that closes nothing.
func (g *generator) silentFault() event {
	table := "s" + strconv.Itoa(len(g.Groups))
	// The fault's own clients, who are joined by newcomers.
	own := Group{Shapes: sim.Shapes(table, 1), Clients: 1 + g.IntN(12), Snapshot: taking(g.upTo(600 * time.Millisecond))}
	if g.IntN(3) == 0 {
		own.TokenLife = 2*time.Second + g.upTo(10*time.Second)
	}
	add := func(what string) {
		g.note("%s in %s: %d×%d, with tokens of %v", what, table, len(own.Shapes), own.Clients, own.TokenLife)
		g.Groups = append(g.Groups, own)
		g.visit(own, 1)
	}

	switch roll := g.IntN(12); roll {
	case 0, 1, 2, 3, 4:
		m := sim.Mishap(max(1, g.IntN(len(mishaps))))
		add(mishaps[m])
		return strike(own.Shapes[0], m)
	case 5, 6:
		own.Shapes, own.Clients, own.Fate = sim.Shapes(table, 30+g.IntN(100)), 1, Slowed
		delay := g.upTo(10 * time.Second)
		add("reads of " + delay.String())
		return slowReads(table, delay)
	case 7:
		own.Fate, own.Written, own.TokenLife = Abandoned, true, time.Hour
		add("a revoked user")
		return revoke(userOf(table, 0))
	case 8:
		g.visit(g.Groups[0], 3)
		g.note("a new schema")
		return dropNotNull(g.Groups[0].Shapes[0].Table)
	default:
		most := 5 * time.Second
		if g.mayBeLong() {
			most = 30 * time.Second
		}
		length := g.span(most)
		g.visit(g.Groups[0], 3)
		g.note("%s of %v", []string{"a freeze", "a pause"}[roll%2], length)
		return []event{freeze(length), pauseProxy(length)}[roll%2]
	}
}
