package handover

import (
	"time"

	"github.com/gatekeeper/gatekeeper/protocol"
)

const (
	// maxTurns is how many shapes' clients fetch again at once.
	maxTurns = 64
	// returnWithin is how long a turn waits for a client's next request, which may
	// well go to another replica.
	returnWithin = 250 * time.Millisecond
	// turnLimit keeps slow readers from holding up the rest.
	turnLimit = 5 * time.Second
)

// turns paces a move by its downloads. A shape's turn lasts until its clients
// have caught up on the target.
type turns map[protocol.Key]*turn

type turn struct {
	began time.Time
	// When a sweep last saw a request of the shape's that is a poll on the old
	// instance, or a download; and one that is a poll on the target.
	busy, caughtUp time.Time
}

// give begins as many turns as there is room for.
func (t turns) give(s *shapes) {
	for len(t) < maxTurns {
		sh := s.next(&s.toTurn)
		if sh == nil {
			return
		}
		if s.set(sh, turned); sh.inUse {
			t[sh.key] = &turn{began: time.Now()}
		}
	}
}

func (t turns) observe(r Request, now time.Time) {
	switch turn := t[r.Key]; {
	case turn == nil:
	case r.Lasting && r.Side == Target:
		turn.caughtUp = now
	default:
		turn.busy = now
	}
}

// expire ends the turns that are over, by the sweep made at now.
func (t turns) expire(now time.Time) {
	for key, turn := range t {
		idle := now.Sub(turn.busy)
		if idle > 0 && turn.caughtUp.Equal(now) || idle >= returnWithin || now.Sub(turn.began) >= turnLimit {
			delete(t, key)
		}
	}
}
