package upstream

import "container/list"

// Growth is how many checks one match pays for. A round trip therefore multiplies
// a window by one more than that, and where losses are random a round meets about
// that many before it stops.
const Growth = 8

// A Result is what a check has shown.
type Result uint8

const (
	// Inconclusive checks were rejected or given up.
	Inconclusive Result = iota
	// Matched checks found the handle alive.
	Matched
	// Mismatched checks found another handle, or failed: they were creations.
	Mismatched
	// Dropped checks lost their connection.
	Dropped
)

// A window says how many checks may be out, on the evidence of earlier ones.
//
// A match is answered in a round trip, but a loss only when its snapshot starts.
// So a check that a later one has overtaken is a suspect, and narrows the window
// like the creation that it probably is.
type window struct {
	matches  int // since the last loss
	losses   int // since the last match
	out      int
	suspects int
	inOrder  list.List // of *slot: those that are out and not suspects
}

// A slot is one check's place in a window. Its zero value is none.
type slot struct {
	window  *window
	element *list.Element // nil for a suspect
}

func (w *window) open() bool {
	return w.suspects < Growth && w.out*(1+w.suspects) < Growth*w.matches
}

func (w *window) take(s *slot) {
	w.out++
	*s = slot{w, w.inOrder.PushBack(s)}
}

// free returns a slot. Evidence is stored up only for a backlog, so that a quiet
// hour of matches cannot pay for a herd.
func (w *window) free(s *slot, r Result, backlog bool) {
	w.out--
	if s.element == nil {
		w.suspects--
	} else {
		for r == Matched && w.inOrder.Front() != s.element {
			w.inOrder.Remove(w.inOrder.Front()).(*slot).element = nil
			w.suspects++
		}
		w.inOrder.Remove(s.element)
	}

	switch r {
	case Matched:
		w.matches, w.losses = w.matches+1, 0
	case Mismatched:
		w.matches, w.losses = 0, w.losses+1
	case Dropped: // a few are routine, but many are a restart
		w.matches = max(0, w.matches-Growth)
	}
	if !backlog {
		w.matches = min(w.matches, w.out+1)
	}
}
