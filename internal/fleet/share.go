package fleet

import (
	"iter"
	"math"
	"slices"
	"time"
)

// turnLength is how long a replica keeps a permit for which others are in line.
// It is well above the time that a handover takes.
const turnLength = 2 * time.Second

// A part is this replica's side of one shared limit.
type part struct {
	resource
	load load // as last measured

	theirs  int       // the lowest of the peers' totals, as last read
	limit   int       // what the gate is to admit
	granted int       // what the lease is known to cover
	claim   int       // what it is to cover; at least granted
	turn    int64     // see Share.Turn
	served  time.Time // since when it has had permits in this turn
}

func newPart(r resource) *part { return &part{resource: r, theirs: math.MaxInt} }

// plan works out the claim from the rows of the other replicas with a lease, and
// lowers the limit at once if that is above it. The claim is at most an even
// split among split replicas.
func (p *part) plan(self string, peers []Replica, now time.Time, split int) {
	own := p.row()
	p.theirs = math.MaxInt
	busy := min(own.Demand, 1)
	for _, s := range p.sharing(peers) {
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
	p.limit = min(p.limit, p.claim)
}

// due returns this replica's fair part of the total. It depends on who is ahead
// in the line, but not on their order.
func (p *part) due(self string, own Share, peers []Replica) int {
	var ahead, behind []int
	for id, s := range p.sharing(peers) {
		if s.Turn < own.Turn || s.Turn == own.Turn && id < self {
			ahead = append(ahead, s.Demand)
		} else {
			behind = append(behind, s.Demand)
		}
	}
	return divide(p.total(), slices.Concat(ahead, []int{own.Demand}, behind))[len(ahead)]
}

// total returns the limit of the whole fleet.
func (p *part) total() int { return min(p.theirs, p.load.total) }

// room returns how much of the total the peers leave. It may be negative.
func (p *part) room(peers []Replica) int {
	room := p.total()
	for _, s := range p.sharing(peers) {
		room -= s.Held
	}
	return room
}

// confirm takes up as much of the claim as peers leave. They must have been read
// after the claim was written.
func (p *part) confirm(peers []Replica) {
	p.granted = max(p.granted, min(p.claim, p.room(peers)))
	p.limit = p.granted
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
	p.limit = p.claim
}

// row returns what the others are to know.
func (p *part) row() Share {
	l := p.load
	row := Share{Held: max(p.claim, l.inUse), Demand: min(l.inUse+l.wanted, l.total), Total: l.total, Turn: p.turn}
	if l.dryRun {
		row.Held = p.claim // or it would crowd out the gates that keep to their shares
	}
	return row
}

// sharing returns the peers that have this limit, with their shares of it.
func (p *part) sharing(peers []Replica) iter.Seq2[string, Share] {
	return func(yield func(string, Share) bool) {
		for _, peer := range peers {
			if s, ok := p.in(peer.Shares); ok && !yield(peer.ID, s) {
				return
			}
		}
	}
}
