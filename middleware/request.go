package middleware

import (
	"errors"
	"net/http"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware/internal/upstream"
	"github.com/gatekeeper/gatekeeper/protocol"
	"github.com/gatekeeper/gatekeeper/shapecache"
)

// Handler puts the gate in front of next. One gate may guard many routes, which
// then share its limits.
func (g *Gate) Handler(next http.Handler) http.Handler {
	m := g.mount(next)
	return http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		m.offerHealth(in)
		r := g.newRequest(next, w, in)
		if d := r.run(); d.step == refuse {
			r.fail(d.err)
		}
	})
}

// A request is one request, from its arrival to its answer.
type request struct {
	gate  *Gate
	next  http.Handler
	w     http.ResponseWriter
	in    *http.Request
	shape protocol.Request
	route routeMark
	body  *body  // nil if it has none
	party *Party // nil unless others share its answer
	// guarded says that the gate may probe for it, hold its answer back and repeat it.
	guarded bool
	arrived time.Time // set only for a poll or a stream
	own     bool      // the gate has sent it, for a purpose of its own
	placed  bool      // see [template]

	// These hold for one turn of the loop.
	steering *steering
	instance *instance
	entry    shapecache.Entry
	class    admission.Class
	bid      *bid // nil unless the resource may have to be created

	// These carry over.
	wait      waiter
	need      upstream.Need
	notBefore time.Time // connections from before are not to be used
	retries   int
	landings  int  // flights that landed, and yet left it without a resource
	confirmed bool // its resource has been seen to exist since the last turn
	excused   bool // an odd answer has been put down to a brief outage
	probed    bool // so a drain lets it finish
	delayed   bool // it has been held, or sent before, so its credentials have aged
}

func (g *Gate) newRequest(next http.Handler, w http.ResponseWriter, in *http.Request) *request {
	r := &request{gate: g, next: next, w: w, in: in, shape: g.Identify(in), body: newBody(in), party: partyOf(in.Context())}
	r.guarded = g.opts.Exists == nil && !g.opts.DryRun && !r.asksForHealth()
	if r.shape.Lasting {
		r.arrived = time.Now()
	}
	r.route.set(in)
	r.delayed = r.party != nil && r.party.Resent
	r.party.note(func(t *Trip) { t.Gate, t.Key = g, r.shape.Key })
	return r
}

// run returns when the client has had its answer, or is to be refused.
func (r *request) run() decision {
	for {
		if d := r.turn(); d.step != resolveAgain {
			return d
		}
	}
}

// turn takes the request through the gate once.
func (r *request) turn() decision {
	if err := r.in.Context().Err(); err != nil {
		return refused(err)
	}
	r.chooseInstance()

	exists, err := r.gate.resolver.resolve(r)
	if errors.Is(err, errWoken) {
		return decision{step: resolveAgain}
	} else if err != nil {
		return refused(err)
	}
	r.class = classify(r.shape.Kind, exists)

	defer r.closeBid()
	permit, admitted, err := r.gate.admitter.admit(r)
	if err != nil {
		return refused(err)
	} else if !admitted { // what it waited for has come about, or has changed
		return decision{step: resolveAgain}
	}

	a := r.newAttempt(permit)
	defer a.release()
	return a.serve()
}

func classify(kind protocol.Kind, exists bool) admission.Class {
	switch {
	case !exists && needsPermit(kind):
		return admission.Initial
	case kind == protocol.Subset:
		return admission.Subset
	default:
		return admission.Existing
	}
}

func needsPermit(kind protocol.Kind) bool { return kind != protocol.Pass && kind != protocol.Delete }

// repeatable reports whether the request may reach the upstream twice.
func (r *request) repeatable() bool {
	m := r.in.Method
	return r.body == nil && (m == http.MethodGet || m == http.MethodHead || m == http.MethodOptions)
}
