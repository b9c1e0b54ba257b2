package middleware

import (
	"encoding/binary"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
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
	// Name is as in [Permit].
	Name       string
	Waited     time.Duration
	RetryAfter time.Duration
	// DryRun says that the request was let through after all.
	DryRun bool
}

// A refusal is a reason on its way up to the visit, which answers the client.
type refusal Reason

func (r refusal) Error() string { return "refused: " + Reason(r).String() }

const (
	timeoutBody  = `{"message":"gatekeeper: the upstream did not answer in time"}`
	canceledBody = `{"message":"gatekeeper: the request was canceled"}`
)

// refuse tells the client why it is not served, and when to come back.
func (v *visit) refuse(reason Reason) {
	g := v.gate
	if (reason == Full || reason == Timeout) && v.class == admission.Initial && g.state.Load().health == protocol.Down {
		reason = Upstream
	}
	retryAfter := v.retryAfter(reason)
	v.noteRefusal(reason, retryAfter)

	status := http.StatusServiceUnavailable
	if reason == Quarantined {
		status = http.StatusTooManyRequests
	}
	v.reply(status, retryAfter, `{"code":"concurrent_request_limit_exceeded","message":"gatekeeper: `+reasons[reason].message+
		`","class":"`+v.class.String()+`","reason":"`+reason.String()+`"}`)
}

func (v *visit) retryAfter(reason Reason) time.Duration {
	if reason == Draining || reason == Quarantined {
		return admission.Jitter() // it is no part of this gate's backlog
	}
	var job uint64
	if v.class == admission.Initial { // one creation serves all its clients
		job = binary.LittleEndian.Uint64(v.shape.Key[:])
	}
	return v.gate.buckets[v.class].RetryAfter(job)
}

func (v *visit) noteRefusal(reason Reason, retryAfter time.Duration) {
	f := Refusal{
		Class: v.class, Reason: reason, Key: v.shape.Key, Name: v.shape.Name,
		Waited: v.waited, RetryAfter: retryAfter, DryRun: v.gate.opts.DryRun,
	}
	v.traceRefusal(f)
	for _, o := range *v.gate.observers.Load() {
		o.Refused(v.r, f)
	}
}

// reply writes an answer of the gate's own, in a form that no cache keeps and
// that a page of any origin may read. The host's own CORS headers prevail.
func (v *visit) reply(status int, retryAfter time.Duration, body string) {
	// One allocation holds all the values.
	values := &[...]string{"application/json", "no-store", strconv.Itoa(int(retryAfter / time.Second)), "Retry-After", "*"}
	h := v.w.Header()
	h["Content-Type"], h["Cache-Control"], h["Retry-After"] = values[0:1:1], values[1:2:2], values[2:3:3]
	h["Access-Control-Expose-Headers"] = append(values[3:4:4], h["Access-Control-Expose-Headers"]...)
	if len(h["Access-Control-Allow-Origin"]) == 0 {
		if origin := v.r.Header["Origin"]; len(origin) > 0 {
			values[4] = origin[0]
			if len(v.r.Header["Cookie"]) > 0 {
				h.Set("Access-Control-Allow-Credentials", "true")
			}
		}
		h["Access-Control-Allow-Origin"] = values[4:5:5]
	}
	v.w.WriteHeader(status)
	_, _ = io.WriteString(v.w, body) // a client that has left needs no answer
}
