package middleware

import (
	"context"
	"errors"
	"net/http"

	"github.com/gatekeeper/gatekeeper/middleware/internal/response"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// maxChunks bounds the requests with which one snapshot is followed to its end.
const maxChunks = 10_000

// A template is the probe for a client's resource, with the client's credentials.
// From it the gate makes requests of its own, even after the client's has ended.
type template struct {
	probe *http.Request
	next  http.Handler
	route routeMark
	shape protocol.Request // of the client's request
	// placed says that its requests hold a place under their table's limit.
	placed bool
}

// errPlaced ends a request that would have waited for the place that it holds itself.
var errPlaced = errors.New("the resource has been lost or doubted")

// template must be called on the request's goroutine, or in [attempt.whileOpen].
func (r *request) template() *template {
	t := &template{probe: r.probeRequest(r.route.detach(r.in.Context()), r.probeQuery("")), next: r.next, shape: r.shape}
	t.route.set(t.probe)
	return t
}

// probeQuery returns the query of a new probe, which no cache has seen.
func (g *Gate) probeQuery(t *template) string {
	_, rawQuery := g.opts.Protocol.Probe(t.probe)
	return rawQuery
}

// request returns t's probe with another query, in a context that ends with ctx.
func (t *template) request(ctx context.Context, rawQuery string) (_ *http.Request, done func()) {
	// Nothing of the party is kept but who its leader was.
	own := context.WithValue(t.route.detach(t.probe.Context()), partyKey{}, &Party{Leader: senderOf(t.probe)})
	if IsBackground(ctx) {
		own = Background(own)
	}
	own, cancel := context.WithCancel(own)
	stop := context.AfterFunc(ctx, cancel)
	r := t.probe.Clone(own)
	r.URL.RawQuery = rawQuery
	r.RequestURI = r.URL.RequestURI()
	setProbeBody(r)
	return r, func() { stop(); cancel() }
}

// fetch sends a request of the gate's own through the gate, to instance i. It waits
// for as long as ctx lasts, and is not put to the policy. The answer's status is 0
// if it was cut. The error is set if the answer is the gate's and not the upstream's.
func (g *Gate) fetch(ctx context.Context, i *instance, t *template, rawQuery string) (protocol.Answer, error) {
	in, done := t.request(ctx, rawQuery)
	defer done()
	var w response.Recorder
	r := g.newRequest(t.next, &w, in)
	r.own, r.placed, r.instance = true, t.placed, i
	if d := r.run(); d.step == refuse {
		return protocol.Answer{}, d.err
	}
	return w.Answer, nil
}

// ensure has t's resource created on i unless it is there, in its turn and under
// i's limit. With whole, it returns only when the snapshot has ended.
func (g *Gate) ensure(ctx context.Context, i *instance, t *template, whole bool) (protocol.Answer, error) {
	a, err := g.fetch(ctx, i, t, g.probeQuery(t))
	if lesson := g.opts.Protocol.Learn(a); err == nil && whole && lesson.Verdict == protocol.Exists {
		return g.follow(ctx, i, t, lesson.Handle, a)
	}
	return a, err
}

// follow reads a snapshot to its end. It returns the last answer, or first if there
// is nothing to read.
func (g *Gate) follow(ctx context.Context, i *instance, t *template, handle string, first protocol.Answer) (a protocol.Answer, err error) {
	p := g.opts.Protocol
	check := p.Check(g.probeQuery(t), handle)
	for range maxChunks {
		query, more := p.Follow(check, a)
		if !more {
			break
		}
		if a, err = g.fetch(ctx, i, t, query); err != nil {
			return a, err
		}
		first = a
	}
	return first, nil
}

// awaitSnapshot keeps a creation's place under its table's limit until its snapshot
// has ended, which only reading it shows.
func (a *attempt) awaitSnapshot(handle string) {
	r, g := a.request, a.request.gate
	if !r.guarded {
		return
	}
	a.whileOpen(func() {
		done := a.permit.Linger()
		if done == nil {
			return
		}
		t := r.template()
		t.placed = true
		go func() { // it ends with the snapshot, with a doubt of it, or when the gate drains
			defer done()
			defer g.logPanic()
			_, _ = g.follow(g.draining, a.instance, t, handle, protocol.Answer{}) // a failure ends the snapshot too
		}()
	})
}
