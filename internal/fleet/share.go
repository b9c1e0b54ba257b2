package fleet

import (
	"math"
	"slices"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// turnLength is how long a replica keeps a permit for which others are in line.
// It is well above the time that a handover takes.
const turnLength = 2 * time.Second

// A part is this replica's side of one shared limit.
type part struct {
	gate  *middleware.Gate
	class admission.Class

	theirs  int       // the lowest of the peers' totals, as last read
	limit   int       // what the gate was told
	granted int       // what the lease is known to cover
	claim   int       // what it is to cover; at least granted
	turn    int64     // see Share.Turn
	served  time.Time // since when it has had permits in this turn
}

// newPart starts with nothing: the gate admits no work of the class.
func newPart(gate *middleware.Gate, class admission.Class) *part {
	gate.SetShare(class, 0)
	return &part{gate: gate, class: class, theirs: math.MaxInt}
}

// plan works out the claim from the rows of the other replicas with a lease, and
// lowers the gate at once if that is above it. The claim is at most an even
// split among split replicas.
func (p *part) plan(self string, peers []Replica, now time.Time, split int) {
	own := p.row()
	p.theirs = math.MaxInt
	busy := min(own.Demand, 1)
	for _, peer := range peers {
		s := peer.of(p.class)
		p.theirs = min(p.theirs, s.Total)
		busy += min(s.Demand, 1)
	}
	total := p.total()
	if p.granted == 0 {
		p.served = now
	}
	if p.turn == 0 || busy > total && now.Sub(p.served) >= turnLength {
		p.turn, p.served = now.UnixMicro(), now
		own.Turn = p.turn
	}

	due := min(p.due(self, own, peers), evenShare(total, split))
	p.granted = min(p.granted, due)
	p.claim = max(p.granted, min(due, p.room(peers)))
	p.setLimit(min(p.limit, p.claim))
}

// due returns this replica's fair part of the total. It depends on who is ahead
// in the line, but not on their order.
func (p *part) due(self string, own Share, peers []Replica) int {
	var ahead, behind []int
	for _, peer := range peers {
		if s := peer.of(p.class); s.Turn < own.Turn || s.Turn == own.Turn && peer.ID < self {
			ahead = append(ahead, s.Demand)
		} else {
			behind = append(behind, s.Demand)
		}
	}
	return divide(p.total(), slices.Concat(ahead, []int{own.Demand}, behind))[len(ahead)]
}

// total returns the limit of the whole fleet.
func (p *part) total() int { return min(p.theirs, p.gate.Limits().For(p.class).Limit) }

// room returns how much of the total the peers leave. It may be negative.
func (p *part) room(peers []Replica) int {
	room := p.total()
	for _, peer := range peers {
		room -= peer.of(p.class).Held
	}
	return room
}

// confirm takes up as much of the claim as peers leave. They must have been read
// after the claim was written.
func (p *part) confirm(peers []Replica) {
	p.granted = max(p.granted, min(p.claim, p.room(peers)))
	p.setLimit(p.granted)
}

// fallBack is for when the database fails. A replica above an even split goes
// down at once, so that its permits are back before the others may have them.
// One below it waits until its lease is over, for the same reason.
func (p *part) fallBack(fleetSize int, leased bool) {
	even := evenShare(p.total(), fleetSize)
	p.granted = min(p.granted, even)
	p.claim = even
	if leased {
		p.claim = p.granted
	}
	p.setLimit(p.claim)
}

// row returns what the others are to know. The gate must be at or below the
// claim, so that the permits counted here can only fall.
func (p *part) row() Share {
	status := p.gate.Status()
	c := status.Classes[p.class]
	total := status.Limits.For(p.class).Limit
	// Warming asks for one permit at a time: its queue is no reason to take a
	// share from another replica's clients.
	demand := c.InUse + c.Waiters + c.Returning + min(c.Background, 1)
	row := Share{Held: max(p.claim, c.InUse), Demand: min(demand, total), Total: total, Turn: p.turn}
	if status.Paused || status.Upstream == protocol.Down {
		row.Demand = min(c.InUse, total) // a larger share would serve none of its waiters
	}
	if status.DryRun {
		// A dry run ignores its share, and would crowd out the gates that do not.
		row.Held = p.claim
	}
	return row
}

func (p *part) setLimit(n int) {
	if n != p.limit {
		p.limit = n
		p.gate.SetShare(p.class, n)
	}
}

func (s *Shares) of(c admission.Class) Share {
	if c == admission.Subset {
		return s.Subset
	}
	return s.Initial
}
