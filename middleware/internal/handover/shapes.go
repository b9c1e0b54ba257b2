package handover

import (
	"cmp"
	"slices"

	"github.com/gatekeeper/gatekeeper/protocol"
)

const (
	// maxShapes bounds the shapes that a switch tracks. The clients of any more
	// move last, and the gate paces their creations as it would any others.
	maxShapes = 200_000
	// maxDismissals is how many requests for a shape are tried before the shape is
	// taken to be broken on both instances.
	maxDismissals = 3
	maxFailures   = 20
)

type state uint8

const (
	cold state = iota
	warm
	turned
	failed
	states // their number
)

// A shape is one that the switch is to create on the target.
type shape struct {
	key      protocol.Key
	table    string
	state    state
	inUse    bool     // rather than only recorded
	template Template // while the shape is cold
	round    int      // of warming, in which it was met
}

// shapes is the work of a switch. It is not safe for concurrent use.
type shapes struct {
	byKey     map[protocol.Key]*shape
	dismissed map[protocol.Key]int
	count     [states]int
	failures  []Failure

	toWarm, toTurn []*shape

	// Clients may ask for new shapes faster than warming could ever finish, so it
	// goes in rounds: each is of the shapes that were met during the one before.
	round     int
	coldOlder int // cold shapes that were met before this round
}

func newShapes() shapes {
	return shapes{byKey: make(map[protocol.Key]*shape), dismissed: make(map[protocol.Key]int)}
}

// add queues r's shape for warming, unless it is known.
func (s *shapes) add(r Request, inUse bool) {
	if known := s.byKey[r.Key]; known != nil {
		if inUse && !known.inUse && known.state != warm {
			s.remove(known) // a client's own credentials are the better test
		} else {
			known.inUse = known.inUse || inUse
			return
		}
	}
	if len(s.byKey)+len(s.dismissed) >= maxShapes || s.dismissed[r.Key] >= maxDismissals {
		return
	}
	sh := &shape{key: r.Key, table: r.Table, inUse: inUse, template: r.Template(), round: s.round}
	if sh.template == nil {
		return
	}
	s.byKey[r.Key] = sh
	s.count[cold]++
	s.toWarm = append(s.toWarm, sh)
}

// waiting reports whether a shape's turn is still to come.
func (s *shapes) waiting(key protocol.Key) bool {
	sh := s.byKey[key]
	return sh != nil && sh.state != turned
}

func (s *shapes) has(sh *shape) bool { return s.byKey[sh.key] == sh }

// next takes the first shape off a queue, or returns nil.
func (s *shapes) next(queue *[]*shape) *shape {
	for len(*queue) > 0 {
		sh := (*queue)[0]
		if *queue = (*queue)[1:]; s.has(sh) {
			return sh
		}
	}
	return nil
}

func (s *shapes) set(sh *shape, to state) {
	s.uncount(sh)
	sh.state, sh.template = to, nil
	s.count[to]++
	if to == warm {
		s.toTurn = append(s.toTurn, sh)
	}
}

func (s *shapes) remove(sh *shape) {
	s.uncount(sh)
	delete(s.byKey, sh.key)
}

func (s *shapes) uncount(sh *shape) {
	s.count[sh.state]--
	if sh.state == cold && sh.round < s.round {
		s.coldOlder--
	}
}

// dismiss drops a shape whose failure is not the target's fault. Its request may
// have been a bad one, so the next gets a try.
func (s *shapes) dismiss(sh *shape) {
	s.remove(sh)
	s.dismissed[sh.key]++
}

func (s *shapes) fail(sh *shape, status int) {
	s.set(sh, failed)
	i := slices.IndexFunc(s.failures, func(f Failure) bool { return f.Table == sh.table && f.Status == status })
	switch {
	case i >= 0:
		s.failures[i].Shapes++
	case len(s.failures) < maxFailures:
		s.failures = append(s.failures, Failure{Table: sh.table, Status: status, Shapes: 1})
	}
	slices.SortStableFunc(s.failures, func(a, b Failure) int { return cmp.Compare(b.Shapes, a.Shapes) })
}

// forgetWarm drops what the target may have lost. Shapes in use are met again.
func (s *shapes) forgetWarm() {
	for _, sh := range s.byKey {
		if sh.state == warm {
			s.remove(sh)
		}
	}
	s.round, s.coldOlder = 0, 0
	for _, sh := range s.byKey {
		sh.round = 0
	}
}

// advance begins the next round if this one is over, and returns how many are.
func (s *shapes) advance() (rounds int) {
	if s.coldOlder == 0 {
		s.round++
		s.coldOlder = s.count[cold]
	}
	return s.round - 1
}
