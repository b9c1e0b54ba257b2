package collapse

import (
	"context"
	"errors"
	"maps"
	"net/http"

	"github.com/go-chi/chi/v5"
)

// lead sends the flight's request, on its first client's goroutine. It goes on for the
// followers if that client leaves. It reports false, having sent the client nothing,
// if the request is to be sent again.
func (f *flight) lead(next http.Handler, w http.ResponseWriter, q *request) bool {
	f.c.misses.Add(1)
	t := &tap{flight: f, w: w, header: w.Header(), q: *q}
	t.prepare()
	defer f.cancel(nil)
	defer t.attached()
	t.serve(next)

	switch t.mode {
	case discard:
		clear(t.header)
		maps.Copy(t.header, t.outer)
	case buffer:
		if t.spool.drain() != nil {
			panic(http.ErrAbortHandler)
		}
	}
	if t.route != nil && (t.mode == discard || q.confirms) {
		*chi.RouteContext(q.Context()) = *t.route
	}
	return t.mode != discard
}

// prepare makes the shared request.
func (t *tap) prepare() {
	f, q := t.flight, &t.q
	if len(t.header) > 0 {
		t.outer = t.header.Clone()
	}
	if route := chi.RouteContext(q.Context()); route != nil {
		t.route = new(*route)
	}
	if f.at.live {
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

// serve ends the flight however next returns. After a panic nobody gets a fragment.
func (t *tap) serve(next http.Handler) {
	returned := false
	defer func() {
		if !t.land(returned) || returned {
			return
		}
		// The client is to have another answer, so an abort of this one stops here.
		cause := recover()
		if err, _ := cause.(error); cause != nil && !errors.Is(err, http.ErrAbortHandler) {
			panic(cause)
		}
	}()
	next.ServeHTTP(t, t.sent)
	returned = true
}

// land gives a whole answer to the followers and to the cache. It reports whether the
// response is discarded, and aborts one that was cut unless it is.
func (t *tap) land(returned bool) (discarded bool) {
	f, buffered := t.flight, t.mode == buffer
	// Some handlers return as usual from a request that was canceled.
	complete := returned && (f.ctx.Err() == nil || buffered && t.spool.filled())
	shareable := buffered && complete && t.spool.whole()

	f.c.mu.Lock()
	discarded = t.mode == discard || f.recalled() || t.q.confirms && !complete
	if shareable && !discarded {
		t.spool.shareLocked()
	}
	f.settleLocked(nil, t.status)
	f.unwatchLocked()
	f.uncountLocked()
	f.c.mu.Unlock()

	if buffered && (discarded || !complete) {
		t.spool.abandon()
		if returned && !discarded {
			panic(http.ErrAbortHandler)
		}
	}
	if discarded {
		t.mode = discard
	}
	return discarded
}
