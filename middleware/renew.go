package middleware

import (
	"errors"
	"net/http"

	"github.com/gatekeeper/gatekeeper/internal/reply"
)

// errRenew ends a request with the protocol's empty answer.
var errRenew = errors.New("the credentials may have expired while the gate kept the request")

func deniesAccess(status int) bool {
	return status == http.StatusUnauthorized || status == http.StatusForbidden
}

// mayRenew reports whether the client is to be spared an answer with that status. A
// token can expire while a poll is held or parked. If the gate then sends the poll, it
// is the gate's doing that the token is too old, and the client gives up for good.
func (r *request) mayRenew(status int) bool {
	if !deniesAccess(status) || !r.shape.Lasting || !r.delayed {
		return false
	}
	_, ok := r.gate.opts.Protocol.Empty(r.in)
	return ok
}

// renew has the client make a new request.
func (r *request) renew() {
	r.party.note(func(t *Trip) { t.Fleeting = true })
	a, _ := r.gate.opts.Protocol.Empty(r.in) // mayRenew has asked
	reply.Send(r.w, r.in, a.Status, a.Header, a.Body)
}
