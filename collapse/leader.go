package collapse

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// maxShared bounds a body that is shared.
const maxShared = 1 << 20

// lead serves the group's first poll, on that poll's own goroutine. It goes on for
// the followers if its own client leaves.
func (g *group) lead(next http.Handler, w http.ResponseWriter, r *http.Request) {
	defer g.cancel()
	defer g.publish(nil) // after a panic too: nobody gets a fragment
	defer context.AfterFunc(r.Context(), func() { g.leave(leader) })()

	t := &tap{group: g, w: w, r: r}
	if len(w.Header()) > 0 {
		t.outer = w.Header().Clone()
	}
	next.ServeHTTP(t, r.WithContext(g.ctx))
	t.finish()
}

// A tap is the leader's http.ResponseWriter. A response that can be shared it keeps
// until that is complete, so that a slow leader holds up nobody. Any other goes
// straight through.
type tap struct {
	group *group
	w     http.ResponseWriter
	r     *http.Request
	outer http.Header // set before the collapser, for the leader alone

	answered bool
	kept     *response
}

func (t *tap) Header() http.Header { return t.w.Header() }

func (t *tap) WriteHeader(status int) {
	if t.answered {
		return
	}
	if t.answered = status >= http.StatusOK; t.answered {
		t.decide(status)
	}
	if t.kept == nil {
		t.w.WriteHeader(status)
	}
}

func (t *tap) Write(p []byte) (int, error) {
	t.WriteHeader(http.StatusOK)
	if t.kept != nil {
		if len(t.kept.body)+len(p) <= maxShared {
			t.kept.body = append(t.kept.body, p...)
			return len(p), nil
		}
		if err := t.spill(); err != nil {
			return 0, err
		}
	}
	return t.w.Write(p)
}

func (t *tap) Flush() { _ = t.FlushError() }

func (t *tap) FlushError() error {
	if t.WriteHeader(http.StatusOK); t.kept != nil {
		return nil
	}
	return http.NewResponseController(t.w).Flush()
}

func (t *tap) Unwrap() http.ResponseWriter { return t.w }

// decide starts to keep the response if anybody follows and may have it.
func (t *tap) decide(status int) {
	g := t.group
	switch {
	case !g.seal():
	case shareable(t.w.Header(), t.outer):
		t.kept = newResponse(status, t.innerHeader(), t.r)
		return
	case status == http.StatusServiceUnavailable:
		g.refused = true
	case status < http.StatusBadRequest:
		g.collapser.private.add(t.r) // an error says nothing of the shape's usual answers
	}
	g.publish(nil)
}

// innerHeader returns the header fields that the next handler has set.
func (t *tap) innerHeader() http.Header {
	inner := t.w.Header().Clone()
	for name, outer := range t.outer {
		values := inner[name]
		switch {
		case slices.Equal(values, outer):
			delete(inner, name)
		case len(values) > len(outer) && slices.Equal(values[:len(outer)], outer):
			inner[name] = values[len(outer):]
		}
	}
	return inner
}

// spill gives up on sharing: followers send their own requests, and the leader gets
// what was kept.
func (t *tap) spill() error {
	kept := t.kept
	t.kept = nil
	t.group.publish(nil)
	t.w.WriteHeader(kept.status)
	_, err := t.w.Write(kept.body)
	return err
}

// finish shares a response that has turned out complete.
func (t *tap) finish() {
	if t.kept == nil {
		return
	}
	hasTrailers := slices.ContainsFunc(slices.Collect(maps.Keys(t.w.Header())), func(name string) bool {
		return name == "Trailer" || strings.HasPrefix(name, http.TrailerPrefix)
	})
	if hasTrailers || !t.kept.complete() {
		_ = t.spill() // the leader's connection shows any failure
		return
	}
	t.group.publish(t.kept)
	t.kept.writeBody(t.w, t.group.collapser.opts.StallTimeout)
}
