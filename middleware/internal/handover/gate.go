package handover

import (
	"context"
	"iter"
	"net/http"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// A Side is one of a switch's two instances.
type Side uint8

const (
	// Old served when the switch began.
	Old Side = iota
	// Target is to serve when it has ended.
	Target
)

// A Gate is what a switch needs of the gate that it moves.
type Gate interface {
	// InFlight lists the requests that an instance is serving.
	InFlight() iter.Seq[Request]
	// Wake has each waiting request ask again where it belongs.
	Wake()
	// Promote makes an instance the one that serves when no switch steers.
	Promote(Side)
	// Settle is called when the switch has ended, with the instance that is left.
	Settle(Side)
}

// An Instance is one running copy of the upstream, as the gate knows it.
type Instance interface {
	// Belief and Health are what the gate believes. They make no request.
	Belief(protocol.Key) Belief
	Health() protocol.Health
	// Check asks the instance for its health, which it returns with the status of
	// the answer: 0 if there was none.
	Check(context.Context) (protocol.Health, int)
}

// A Belief is what the gate knows of a shape on one instance.
type Belief interface {
	// Known reports whether the gate has seen the shape's handle there.
	Known() bool
	Has(handle string) bool
}

// A Template makes requests for one shape, with a client's credentials.
type Template interface {
	// Probe asks for the shape at once, with no permit.
	Probe(context.Context, Side) Result
	// Ensure has the shape created on the target, in its turn, and waits for the
	// snapshot. An error says that the target was not asked.
	Ensure(context.Context) (Result, error)
}

// A Result is an instance's answer about a shape.
type Result struct {
	Status int // 0 if there was no answer
	Handle string
}

func (r Result) ok() bool { return r.Status == http.StatusOK && r.Handle != "" }

func (r Result) unauthorized() bool {
	return r.Status == http.StatusUnauthorized || r.Status == http.StatusForbidden
}

// A Request is a request that the gate holds.
type Request struct {
	protocol.Request
	// Looped says that the switch itself sent it to the target.
	Looped bool
	// Template outlives the request. It is nil if that has ended already.
	Template func() Template

	// Side and Recall are set for a request in flight. Recall has a poll ask again
	// where it belongs, unseen by its client, and ends a stream between events.
	Side   Side
	Recall func()
}
