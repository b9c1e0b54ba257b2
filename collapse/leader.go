package collapse

import (
	"context"
	"maps"
	"net/http"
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
	// A poll is sent only once, and its stack is better kept small while it is parked.
	var err error
	if q.read.Mode == protocol.Poll && !q.anonymous(f.c.rules.client) {
		err = t.run(next)
	} else {
		err = t.runAndRewind(next)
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

// run serves the shared request, and returns why the leader's client has not had all
// of an answer that was buffered.
func (t *tap) run(next http.Handler) error {
	t.prepare()
	defer t.flight.cancel()
	defer t.attached()
	t.serve(next)
	if t.mode != buffer {
		return nil
	}
	return t.spool.drain()
}

// prepare makes the shared request.
func (t *tap) prepare() {
	f, q := t.flight, &t.q
	if len(t.header) > 0 {
		t.outer = t.header.Clone()
	}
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
}

// runAndRewind is run for a request that may have to be sent again. Routing changes
// chi's context, and would not find its way a second time.
func (t *tap) runAndRewind(next http.Handler) error {
	route := chi.RouteContext(t.q.Context())
	if route == nil {
		return t.run(next)
	}
	before := *route
	err := t.run(next)
	if t.mode == discard || err != nil {
		*route = before
	}
	return err
}

// serve lands the flight however next returns. After a panic nobody gets a fragment.
func (t *tap) serve(next http.Handler) {
	returned := false
	defer func() { t.land(returned) }()
	next.ServeHTTP(t, t.sent)
	returned = true
}

func (t *tap) land(returned bool) {
	f, buffered := t.flight, t.mode == buffer
	canceled, state := f.ctx.Err() != nil, cut
	// Some handlers return as usual from a request that was canceled.
	if returned && (!canceled || buffered && t.spool.filled()) {
		state = ended
	}
	whole := buffered && state == ended && t.spool.whole()

	f.c.mu.Lock()
	if buffered {
		t.spool.endLocked(state, whole)
	}
	if !returned && !canceled && t.mode != pass { // it was the upstream that failed, and not a client
		f.audience.confirmed = time.Time{}
	}
	f.landLocked(t.status)
	f.c.mu.Unlock()

	if buffered && state == cut {
		t.spool.abandon()
		if returned {
			panic(http.ErrAbortHandler)
		}
	}
}
