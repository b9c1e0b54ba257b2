package middleware

import (
	"net/http"

	"golang.org/x/net/http/httpguts"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware/internal/response"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// Review implements [response.Reviewer]. It keeps from the client what a wait or
// another connection may mend.
func (a *attempt) Review(answer protocol.Answer) response.Treatment {
	r := a.request
	switch {
	case !r.guarded:
		return response.Pass
	case r.shape.Expired != "" && a.expired(r.gate.opts.Protocol.Learn(answer)):
		return response.Drop
	case answer.Unserved(), r.mayRenew(answer.Status):
		return response.Hold
	default:
		return response.Pass
	}
}

// Passing implements [response.Reviewer].
func (a *attempt) Passing(answer protocol.Answer) {
	r := a.request
	if answer.Status == http.StatusConflict && r.gate.steering.Load().choose != nil {
		public := httpguts.HeaderValuesContainsToken(answer.Header["Cache-Control"], "public")
		r.party.note(func(t *Trip) { t.Fleeting = public })
		answer.Header.Set("Cache-Control", "no-store") // a CDN would replay it after a switch back
	}
	r.gate.resolver.learn(a, answer)
	if a.bid != nil {
		a.attach()
	}
	if a.first.Class != admission.Existing && r.gate.resolver.onlyWaitsOnClient(answer) && r.in.Context().Err() == nil {
		a.offer()
	}
}

// Resumable implements [response.Reviewer].
func (a *attempt) Resumable(event []byte) bool {
	return a.request.gate.opts.Protocol.Resumable(a.request.in, a.writer.Header(), event)
}

// expired reports whether an answer comes from an instance that the client has
// left. Electric's client gives up for good if it is sent back and forth. If new
// connections lead there too, that instance is all that there is.
func (a *attempt) expired(l protocol.Lesson) bool {
	r := a.request
	if !r.guarded || r.own || r.steering.choose != nil { // a switch back means to do just that, once
		return false
	}
	return l.Handle != "" && l.Handle == r.shape.Expired && l.Handle != r.shape.Handle && r.repeatable() && r.retries < maxRetries
}
