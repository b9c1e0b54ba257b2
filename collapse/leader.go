package collapse

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// lead sends the flight's request, on its first client's goroutine. It goes on for the
// followers if that client leaves. It reports false, having sent the client nothing,
// if the request is to be sent again with its client header.
func (f *flight) lead(next http.Handler, w http.ResponseWriter, q *request) bool {
	f.c.misses.Add(1)
	t := &tap{flight: f, w: w, header: w.Header(), q: *q}
	if len(t.header) > 0 {
		t.outer = t.header.Clone()
	}
	// Routing changes this, and would not find its way a second time.
	var routed chi.Context
	route := chi.RouteContext(q.Context())
	if route != nil {
		routed = *route
	}

	err := t.run(next)
	if route != nil && (t.mode == discard || err != nil) {
		*route = routed
	}
	if t.mode == discard {
		clear(t.header)
		maps.Copy(t.header, t.outer)
		q.byClient = true
		return false
	}
	if err != nil {
		t.spool.own.finish(next, q, err)
	}
	return true
}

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

// run serves the shared request, and returns why the leader's client has not had all
// of an answer that was buffered.
func (t *tap) run(next http.Handler) error {
	f, q := t.flight, &t.q
	if q.read.Mode == protocol.Poll {
		f.party.Probed = f.probed
	}
	t.sent = q.WithContext(f.party.Lead(f.ctx))
	if q.anonymous(f.c.rules.client) {
		f.party.Leader = q.Request
		t.sent.Header = maps.Clone(q.Header)
		delete(t.sent.Header, f.c.rules.client)
	}
	t.attached = context.AfterFunc(q.Context(), f.leave)
	defer f.cancel()
	defer t.attached()

	t.serve(next)
	if t.mode != buffer {
		return nil
	}
	return t.spool.drain()
}

// serve lands the flight however next returns. After a panic nobody gets a fragment.
func (t *tap) serve(next http.Handler) {
	returned := false
	defer func() {
		f := t.flight
		state := cut
		// Some handlers return as usual from a request that was canceled.
		if returned && (f.ctx.Err() == nil || t.mode == buffer && t.spool.filled()) {
			state = ended
		}
		whole := state == ended && t.mode == buffer && t.spool.whole()

		f.c.mu.Lock()
		if t.mode == buffer {
			t.spool.endLocked(state, whole)
		}
		if !returned && f.ctx.Err() == nil && t.mode != pass {
			f.audience.confirmed = time.Time{}
		}
		f.landLocked(t.status)
		f.c.mu.Unlock()

		if t.mode == buffer && state == cut {
			t.spool.abandon()
			if returned {
				panic(http.ErrAbortHandler)
			}
		}
	}()
	next.ServeHTTP(t, t.sent)
	returned = true
}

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
	if q.anonymous(c.rules.client) && !turnedAway(v.status) && (!v.public || slices.Contains(v.varies, c.rules.client)) {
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
