package collapse

import (
	"net/http"
	"slices"

	"github.com/go-chi/chi/v5"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// A tap is the leader's http.ResponseWriter.
type tap struct {
	flight *flight
	w      http.ResponseWriter
	header http.Header
	outer  http.Header  // set before the collapser, for the leader alone
	route  *chi.Context // as it was then: routing changes it, and would not find its way again
	q      request
	sent   *http.Request

	attached func() bool // undoes the tie of the flight to the leader's client, if it is still there
	status   int
	mode     mode
	spool    *spool // once the mode has been buffer
}

// A mode is where a tap sends the response.
type mode uint8

const (
	undecided mode = iota
	pass           // straight to the leader's client
	buffer         // into an answer, from which that client gets it
	discard        // nowhere
)

func (t *tap) Header() http.Header { return t.header }

func (t *tap) WriteHeader(status int) {
	switch {
	case t.mode != undecided:
	case status < http.StatusOK:
		t.w.WriteHeader(status)
	default:
		t.status = status
		v := t.judge()
		t.mode = t.decide(&v)
		if t.mode == pass {
			if !v.trip.Local {
				addValues(t.header, "Cache-Status", statusMiss)
			}
			t.w.WriteHeader(status)
		}
	}
}

func (t *tap) Write(p []byte) (n int, err error) {
	t.WriteHeader(http.StatusOK)
	switch t.mode {
	case discard:
		return len(p), nil
	case buffer:
		n = t.spool.write(p)
		if n == len(p) {
			return n, nil
		}
		if err := t.spill(); err != nil {
			return n, err
		}
	}
	more, err := t.w.Write(p[n:])
	return n + more, err
}

func (t *tap) Flush() { _ = t.FlushError() }

func (t *tap) FlushError() error {
	t.WriteHeader(http.StatusOK)
	switch t.mode {
	case pass:
		return http.NewResponseController(t.w).Flush()
	case buffer:
		t.spool.stream()
	}
	return nil
}

// Unwrap keeps whoever aborts a request that was called off from cutting its client.
func (t *tap) Unwrap() http.ResponseWriter {
	if t.flight.recalled() {
		return nowhere{}
	}
	return t.w
}

// decide learns from the head of the response, and chooses where its body goes.
func (t *tap) decide(v *verdict) mode {
	f, q, c := t.flight, &t.q, t.flight.c
	c.mu.Lock()
	defer c.mu.Unlock()
	if f.recalled() {
		return discard
	}
	if !v.trip.Local {
		c.learnLocked(q, v)
		c.timePollLocked(q, v)
	}
	if q.anonymous(c.rules.client) && !protocol.Overloaded(v.status) && (!v.shared || slices.Contains(v.varies, c.rules.client)) {
		f.needsClient = true
		f.settleLocked(nil, v.status)
		return discard
	}

	// A finished page is the same whenever it is fetched, so newcomers can still join it.
	finished := v.status == http.StatusOK && q.read.Mode == protocol.Download && !v.page.Tail && !q.confirms
	joinable := finished && v.page.Handle != "" && c.flights[f.at] == f
	followers := f.heirLocked().followers
	keep := c.keepsLocked(q, v, followers)
	if !v.shared || followers == 0 && !joinable && !keep {
		f.settleLocked(nil, v.status)
		if !q.confirms {
			f.unwatchLocked()
		}
		return pass
	}

	f.begun = c.newAnswer(v, q, t.header, t.outer)
	t.spool = newSpoolLocked(t, finished, keep)
	f.watchBodyLocked(!finished)
	if !joinable {
		f.closeLocked()
	}
	return buffer
}

// spill gives up on an answer for which there is no room. The followers ask for
// themselves, and the rest goes straight to the leader's client.
func (t *tap) spill() error {
	f := t.flight
	f.c.mu.Lock()
	f.noRoom = true
	f.settleLocked(nil, t.status)
	f.unwatchLocked()
	f.c.mu.Unlock()
	if f.recalled() {
		return errOverdue
	}
	t.mode, t.spool.keep = pass, false
	return t.spool.drain()
}
