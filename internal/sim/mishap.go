package sim

import (
	"io"
	"net/http"
	"slices"
)

// Mishap is a fault that hits one request, and leaves the instance and its other
// connections as they are.
type Mishap int

// The last four hit the next body of a snapshot or of the log, a long poll's too.
// They pass over SSE, subsets and offset=now. Each sends the headers and half of
// the body.
const (
	// LostPoll leaves a long poll unanswered, with its connection open. It hits the
	// one that has been parked longest, or else the next to come.
	LostPoll Mishap = iota + 1
	// LostRequest keeps the next request of any kind from arriving.
	LostRequest
	// StalledBody sends nothing more, for ever.
	StalledBody
	// CutBody drops the connection, which the body's framing shows.
	CutBody
	// UnframedCut closes the connection under a body that has no length and no chunks.
	UnframedCut
	// HiddenCut ends the chunks as if the body were whole, as nginx does when its own
	// upstream was unframed.
	HiddenCut
)

// Strike makes m hit exactly one request for the shape. A request that hangs ends
// when its client leaves or the instance stops.
func (e *Electric) Strike(shape Shape, m Mishap) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if m == LostPoll {
		if x := e.oldestPollLocked(shape); x != nil {
			x.lost = true
			e.stats.Mishaps++
			return
		}
	}
	e.mishaps[shape] = append(e.mishaps[shape], m)
}

// Cut is a [CutBody] for whichever of the table's shapes is read next.
func (e *Electric) Cut(table string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.cuts[table] = true
}

// Heal cancels the mishaps that have not struck. Requests that hang go on hanging.
func (e *Electric) Heal() {
	e.mu.Lock()
	defer e.mu.Unlock()
	clear(e.mishaps)
	clear(e.cuts)
}

func (e *Electric) oldestPollLocked(shape Shape) (oldest *exchange) {
	for x, turn := range e.polls {
		if x.def.Shape == shape && !x.lost && (oldest == nil || turn < e.polls[oldest]) {
			oldest = x
		}
	}
	return oldest
}

// takeMishapLocked uses up the shape's first mishap of one of the kinds, and returns
// it. It returns 0 if there is none.
func (e *Electric) takeMishapLocked(shape Shape, kinds ...Mishap) Mishap {
	pending := e.mishaps[shape]
	i := slices.IndexFunc(pending, func(m Mishap) bool { return slices.Contains(kinds, m) })
	if i < 0 {
		return 0
	}
	m := pending[i]
	if e.mishaps[shape] = slices.Delete(pending, i, i+1); len(pending) == 1 {
		delete(e.mishaps, shape)
	}
	e.stats.Mishaps++
	return m
}

// takeOnArrival uses up a mishap of that kind for the shape that the URL names, and
// reports whether there was one.
func (x *exchange) takeOnArrival(kind Mishap) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return len(x.mishaps) > 0 && x.takeMishapLocked(parseQuery(x.r.URL.RawQuery).definition().Shape, kind) != 0
}

// exposeBody lets a mishap pick the body whose headers are about to go out. Such a
// body is withheld until [exchange.spoilBody].
func (x *exchange) exposeBody() {
	if x.sse || x.fromNow() || x.r.Method == http.MethodHead {
		return
	}
	x.mu.Lock()
	x.mishap = x.takeMishapLocked(x.def.Shape, StalledBody, CutBody, UnframedCut, HiddenCut)
	if x.mishap == 0 && x.cuts[x.def.Table] {
		delete(x.cuts, x.def.Table)
		x.mishap = CutBody
		x.stats.Mishaps++
	}
	x.mu.Unlock()
	if x.mishap == UnframedCut {
		// This makes net/http send no chunks, and close the connection after the body.
		x.w.Header().Set("Transfer-Encoding", "identity")
	}
}

// spoilBody sends half of a body that was withheld, and ends it as its mishap says.
func (x *exchange) spoilBody() {
	if x.mishap == 0 {
		return
	}
	_, _ = x.w.Write(x.withheld[:len(x.withheld)/2])
	x.flush()
	switch x.mishap {
	case StalledBody:
		x.hang()
	case CutBody:
		panic(http.ErrAbortHandler)
	}
}

// hang sends nothing until the client leaves or the instance stops, and then drops
// the connection. The loss is the network's, so the instance holds nothing meanwhile.
func (x *exchange) hang() {
	x.leave()
	if x.r.Body != nil {
		_, _ = io.Copy(io.Discard, x.r.Body) // net/http notices only after the body that a client has left
	}
	select {
	case <-x.r.Context().Done():
	case <-x.life.Done():
	}
	panic(http.ErrAbortHandler)
}
