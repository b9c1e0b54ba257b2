package middleware

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/internal/reply"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// A Reason says why a request was refused.
type Reason uint8

const (
	// Full says that there was no room to wait, or that waiting is turned off.
	Full Reason = iota
	// Timeout says that the request waited for MaxWait.
	Timeout
	// Upstream says that the upstream is down, or failed the probe.
	Upstream
	// Draining says that the gate is shutting down, or took the permit back.
	Draining
	// Quarantined says that the [Policy] refused.
	Quarantined
)

var reasons = [...]struct{ name, message string }{
	Full:        {"full", "too many requests of this class are under way"},
	Timeout:     {"timeout", "no permit of this class came free in time"},
	Upstream:    {"upstream", "the upstream is not available"},
	Draining:    {"draining", "this request was handed back unanswered"},
	Quarantined: {"quarantined", "this client may not create this resource for now"},
}

// Reasons returns every reason for a refusal, in numeric order.
func Reasons() []Reason { return []Reason{Full, Timeout, Upstream, Draining, Quarantined} }

// String returns the name that metrics and refusals use.
func (r Reason) String() string { return reasons[r].name }

// A Refusal describes a request that was turned away.
type Refusal struct {
	Class  admission.Class
	Reason Reason
	Key    protocol.Key
	// Name and Table are as in [Permit].
	Name, Table string
	Waited      time.Duration
	RetryAfter  time.Duration
	// DryRun says that the request was let through after all.
	DryRun bool
}

// A refusal is a reason on its way up to the request, which answers the client.
type refusal Reason

func (r refusal) Error() string { return "refused: " + Reason(r).String() }

var (
	errTimeout = errors.New("no headers came in time")
	errEnded   = errors.New("an operator ended the request")
)

// fail ends a request whose client has not had a whole response.
func (r *request) fail(err error) {
	var reason refusal
	r.party.note(func(t *Trip) { t.Local = true })
	switch {
	case errors.Is(err, errDenied), errors.Is(err, errLikelyDenied):
		r.renew(errors.Is(err, errDenied))
	case errors.As(err, &reason):
		r.refuse(Reason(reason))
	case errors.Is(err, http.ErrAbortHandler):
		reply.Reset(r.w, r.in)
		panic(http.ErrAbortHandler)
	case errors.Is(err, errEnded): // observers have heard of it as a cut
		r.reply(Draining, 0)
	case errors.Is(err, errTimeout):
		reply.Error(r.w, r.in, reply.Answer{Status: http.StatusGatewayTimeout, Message: "the upstream did not answer in time"})
	case errors.Is(err, context.DeadlineExceeded):
		r.refuse(Timeout)
	default:
		// The client has most likely left. If the context ended for another
		// reason, saying nothing would hand the client an empty 200.
		reply.Error(r.w, r.in, reply.Answer{Status: http.StatusServiceUnavailable, Message: "the request was canceled"})
	}
}

// refuse tells the client why it is not served, and when to come back.
func (r *request) refuse(reason Reason) {
	if r.instance == nil {
		r.chooseInstance()
	}
	if (reason == Full || reason == Timeout) && !r.instance.State().Meets(r.need) {
		reason = Upstream
	}
	retryAfter := admission.Jitter()
	if t := r.ticket(); reason != Draining && reason != Quarantined { // those are no part of the backlog
		r.bucket().Refused(t)
		retryAfter = r.bucket().RetryAfter(t.Job)
	}
	r.noteRefusal(reason, retryAfter)
	r.reply(reason, retryAfter)
}

func (r *request) reply(reason Reason, retryAfter time.Duration) {
	a := reply.Answer{
		Status: http.StatusServiceUnavailable, RetryAfter: retryAfter,
		Code: "concurrent_request_limit_exceeded", Message: reasons[reason].message, Class: r.class.String(), Reason: reason.String(),
	}
	if reason == Quarantined {
		a.Status = http.StatusTooManyRequests
	}
	reply.Error(r.w, r.in, a)
}

func (r *request) noteRefusal(reason Reason, retryAfter time.Duration) {
	f := Refusal{
		Class: r.class, Reason: reason, Key: r.shape.Key, Name: r.shape.Name, Table: r.shape.Table,
		Waited: r.wait.spent, RetryAfter: retryAfter, DryRun: r.gate.opts.DryRun,
	}
	r.traceRefusal(f)
	for _, o := range *r.gate.observers.Load() {
		o.Refused(r.in, f)
	}
}
