package middleware

import (
	"errors"
	"net/http"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/reply"
)

// denialMemory is for how long one denial speaks of other polls.
const denialMemory = 2 * time.Second

// These end a request with the protocol's empty answer.
var (
	errDenied       = errors.New("the credentials have expired while the gate kept the request")
	errLikelyDenied = errors.New("the credentials are likely to have expired")
)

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
	_, ok := r.gate.opts.Protocol.Empty(r.in, true)
	return ok
}

// A denial is a poll that was denied after it had been delayed.
type denial struct {
	at  time.Time
	age time.Duration
}

// denied ends a request for which mayRenew is true.
func (r *request) denied() decision {
	r.gate.lastDenial.Store(&denial{time.Now(), time.Since(r.arrived)})
	return refused(errDenied)
}

// likelyDenied reports whether a poll about as old as r has just been denied. After an
// outage that is so for thousands, which would each spend a round trip under an initial
// permit to find out.
func (r *request) likelyDenied() bool {
	last := r.gate.lastDenial.Load()
	return last != nil && time.Since(last.at) < denialMemory && time.Since(r.arrived) > last.age/2 &&
		r.guarded && r.mayRenew(http.StatusUnauthorized)
}

// renew has the client make a new request, which takes this one's place in the order.
func (r *request) renew(denied bool) {
	r.bucket().Refused(r.ticket())
	r.party.note(func(t *Trip) { t.Fleeting = true })
	a, _ := r.gate.opts.Protocol.Empty(r.in, denied) // mayRenew has asked
	reply.Send(r.w, r.in, a.Status, a.Header, a.Body)
}
