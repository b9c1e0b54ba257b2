package collapse

import (
	"net/http"
	"slices"
	"time"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// A tap is the leader's http.ResponseWriter.
type tap struct {
	flight *flight
	w      http.ResponseWriter
	header http.Header
	outer  http.Header // set before the collapser, for the leader alone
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
	buffer         // into an answer, which that client reads like any other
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
		if t.mode = t.decide(); t.mode == pass {
			addValues(t.header, "Cache-Status", statusMiss)
			t.w.WriteHeader(status)
		}
	}
}

func (t *tap) Write(p []byte) (n int, err error) {
	switch t.WriteHeader(http.StatusOK); t.mode {
	case discard:
		return len(p), nil
	case buffer:
		if n, err = t.spool.write(p); err != nil || n == len(p) {
			return n, err
		}
		// There is no room, and nobody else to keep it for.
		t.mode = pass
		if err := t.spool.spill(); err != nil {
			return n, err
		}
	}
	more, err := t.w.Write(p[n:])
	return n + more, err
}

func (t *tap) Flush() { _ = t.FlushError() }

func (t *tap) FlushError() error {
	switch t.WriteHeader(http.StatusOK); {
	case t.mode == pass:
		return http.NewResponseController(t.w).Flush()
	case t.mode == buffer && t.spool.streams:
		t.spool.start()
	}
	return nil
}

func (t *tap) Unwrap() http.ResponseWriter { return t.w }

// decide learns from the head of the response, and chooses where its body goes.
func (t *tap) decide() mode {
	f, q, c := t.flight, &t.q, t.flight.c
	v := f.judge(t.sent, q, protocol.Answer{Status: t.status, Header: t.header}, t.outer)
	now := time.Now()

	c.mu.Lock()
	defer c.mu.Unlock()
	current := f.learnLocked(q, &v, now)
	if q.anonymous(c.rules.client) && !protocol.Overloaded(v.status) && (!v.public || slices.Contains(v.varies, c.rules.client)) {
		if !f.settled { // or its followers are reading this
			f.needsClient = true
		}
		f.settleLocked(nil, v.status)
		return discard
	}

	// A finished page is the same whenever it is fetched. So it can be sent as it comes,
	// newcomers can join it, and a client that loses it can fetch the rest.
	streams := v.public && v.status == http.StatusOK && q.read.Mode == protocol.Download && !v.page.Tail
	joinable := streams && current && !f.settled && c.flights[f.at] == f
	keep := current && c.keepable(q, &v) && (f.audience.resource.noteDemand(q.read, v.page) || f.followers > 0)
	if !v.public || f.followers == 0 && !joinable && !keep {
		f.settleLocked(nil, v.status)
		return pass
	}

	t.spool = newSpoolLocked(t, newAnswer(&v, q, t.header, t.outer), streams, keep)
	if joinable {
		f.generation = f.audience.resource.generation // its own answer may have raised that
	} else {
		f.closeLocked()
	}
	if streams {
		f.settleLocked(t.spool.answer, v.status)
	}
	return buffer
}
