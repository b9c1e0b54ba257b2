package middleware

import (
	"cmp"
	"net/http"

	"github.com/gatekeeper/gatekeeper/middleware/internal/upstream"
	"github.com/gatekeeper/gatekeeper/protocol"
	"github.com/gatekeeper/gatekeeper/shapecache"
)

// A resolver is one of the two ways to know what exists.
type resolver interface {
	// resolve sets the request's entry, and says whether its resource exists.
	resolve(r *request) (exists bool, err error)
	// learn takes in the answer to the client's own request.
	learn(a *attempt, answer protocol.Answer)
	// noteFault takes in what went wrong with an attempt, if anything did.
	noteFault(a *attempt, o *outcome)
	// onlyWaitsOnClient reports whether a creation is over once it has that answer.
	onlyWaitsOnClient(answer protocol.Answer) bool
}

// learned is the resolver that believes the upstream's answers.
type learned struct{}

func (learned) resolve(r *request) (bool, error) {
	r.entry = r.instance.Resolve(r.shape.Key)
	return r.entry.State() == shapecache.Ready || r.shape.Kind == protocol.Inert, nil
}

func (learned) learn(a *attempt, answer protocol.Answer) {
	r, u := a.request, a.instance
	if r.shape.Kind == protocol.Pass {
		return
	}
	lesson := r.gate.opts.Protocol.Learn(answer)
	u.Answered(r.entry, answer, lesson.Verdict)
	if r.shape.Kind == protocol.Subset {
		lesson.Verdict = protocol.Unknown // its body may name another resource
	}
	switch {
	case r.shape.Kind == protocol.Delete:
		a.deleted(answer)
	case a.bid != nil:
		a.conclude(answer, lesson)
	default:
		a.handle = lesson.Handle
		a.pass.End(u.Read(r.entry, r.shape.Handle, lesson))
	}
}

func (l learned) noteFault(a *attempt, o *outcome) {
	r := a.request
	switch {
	case o.fault == Unreachable:
		a.instance.Unreachable(r.entry)
	case o.fault == Cut && o.sent.Status != 0: // the snapshot may have failed
		r.entry.Forget()
	case o.fault == Cut, o.fault == Stale && r.hasHandles():
		r.entry.Doubt()
	case o.sent.Cause == string(CutTimeout):
		l.learn(a, protocol.Answer{Status: http.StatusGatewayTimeout})
	}
	if o.fault == Cut || o.fault == Stale {
		a.bid.endCheck(upstream.Dropped)
		a.instance.Dropped() // it may have restarted behind an open port, and be starting still
	}
}

func (learned) onlyWaitsOnClient(protocol.Answer) bool { return true }

// deleted forgets the resource of a DELETE that has succeeded. That may have named it by
// its handle alone, or in another spelling than its readers use.
func (a *attempt) deleted(answer protocol.Answer) {
	if r := a.request; answer.Status < http.StatusMultipleChoices {
		a.instance.Delete(r.shape.Key, cmp.Or(r.gate.opts.Protocol.Learn(answer).Handle, r.shape.Handle))
	}
}

// hasHandles reports whether the request's answer shows which incarnation of its resource
// the upstream has.
func (r *request) hasHandles() bool { return r.shape.Handle != "" || r.shape.Fresh }

func (r *request) isPoll() bool { return r.gate.opts.Protocol.IsPoll(r.in) }

// asksForHealth reports whether r is to be told the upstream's state as it is.
func (r *request) asksForHealth() bool {
	return r.shape.Kind == protocol.Pass && (r.in.Method == http.MethodGet || r.in.Method == http.MethodHead)
}
