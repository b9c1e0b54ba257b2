package middleware

import (
	"net/http"
	"slices"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware/internal/upstream"
)

// An Observer is told what a gate does. Its methods run concurrently, on the
// goroutines of requests and timers, and must be quick. They may call the gate. They must
// not keep r, whose URL and headers may hold credentials.
type Observer interface {
	// Admitted is called as a permit's work begins.
	Admitted(r *http.Request, p Permit)
	// Released is called exactly once for each call of Admitted.
	Released(r *http.Request, p Release)
	// Refused is called before a refusal is written.
	Refused(r *http.Request, f Refusal)
	// Changed is called after the gate's state has changed.
	Changed(c Change)
}

// A Release describes a permit that comes back.
type Release struct {
	Permit
	Held   time.Duration
	Reason ReleaseReason
	// Handle is the one that the answer named, if any.
	Handle string
	// Cut is set if the gate itself ended the attempt.
	Cut CutCause
	// Followers counts the requests that have joined this one's [Party].
	Followers int
}

// A ReleaseReason says how the work under a permit ended.
type ReleaseReason uint8

const (
	// Done says that the response was complete.
	Done ReleaseReason = iota
	// Canceled says that the client left, or that the gate took the permit back.
	Canceled
	// Failed says that the answer was a 5xx, was cut, stalled or never came.
	Failed
	// Panicked says that the handler panicked.
	Panicked
	// Traded says that an initial or a subset permit was given for an existing one,
	// because its query was over and others waited. The request goes on.
	Traded
)

// ReleaseReasons returns every release reason, in numeric order.
func ReleaseReasons() []ReleaseReason {
	return []ReleaseReason{Done, Canceled, Failed, Panicked, Traded}
}

// String returns "done", "canceled", "error", "panic" or "traded".
func (r ReleaseReason) String() string {
	return [...]string{Done: "done", Canceled: "canceled", Failed: "error", Panicked: "panic", Traded: "traded"}[r]
}

// A CutCause says why the gate ended an attempt.
type CutCause string

const (
	// CutStalled says that the client accepted nothing for StallTimeout.
	CutStalled CutCause = "stalled"
	// CutTimeout says that a creation had no headers after ResponseTimeout.
	CutTimeout CutCause = "timeout"
	// CutRecalled says that a poll or a stream was called off, to go to another
	// instance, or to one that has just become active.
	CutRecalled CutCause = "recalled"
	// CutOperator says that [Gate.End] was called.
	CutOperator CutCause = "operator"
	// CutDraining says that [Gate.Drain] was called.
	CutDraining CutCause = "draining"
)

// An EpochCause says what led to the loss of resources. Callers of [Gate.StartEpoch]
// add their own. It may end up in a metric's label, so it must never hold a client's
// text.
type EpochCause string

const (
	// CauseUnreachable says that a dial had failed.
	CauseUnreachable EpochCause = upstream.CauseUnreachable
	// CauseUnhealthy says that the health check had failed.
	CauseUnhealthy EpochCause = upstream.CauseUnhealthy
	// CauseSurprises says that many resources were lost with no fault to explain it.
	CauseSurprises EpochCause = upstream.CauseSurprises
)

// A Change is a change of the gate's state.
type Change struct {
	Kind ChangeKind
	// Status is the state after it.
	Status Status
}

// A ChangeKind says what has changed.
type ChangeKind string

// The kinds of change.
const (
	EpochChanged    ChangeKind = "epoch"
	UpstreamChanged ChangeKind = "upstream"
	LimitsChanged   ChangeKind = "limits"
	PauseChanged    ChangeKind = "pause"
	DrainStarted    ChangeKind = "drain"
)

// Observe adds an observer. One that is added while permits are out is told of
// their release too.
func (g *Gate) Observe(o Observer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	observers := append(slices.Clone(*g.observers.Load()), o)
	g.observers.Store(&observers)
}

func (g *Gate) announce(kind ChangeKind) {
	c := Change{Kind: kind, Status: g.Status()}
	for _, o := range *g.observers.Load() {
		o.Changed(c)
	}
}
