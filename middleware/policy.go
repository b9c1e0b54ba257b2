package middleware

import (
	"net/http"

	"github.com/gatekeeper/gatekeeper/protocol"
	"github.com/gatekeeper/gatekeeper/shapecache"
)

// A Policy decides whether a client may start a creation. It is asked after the
// cheap checks and before the request queues, so what it turns away costs the
// upstream nothing. It is never asked about a read, nor while a request only
// follows another's creation.
type Policy interface {
	// Admit must not block, and is called concurrently. If ok is false the
	// client gets a 429. Otherwise settle, unless nil, is called exactly once.
	Admit(c Creation) (settle func(Outcome), ok bool)
}

// A Creation is a request that is about to queue for an initial permit.
type Creation struct {
	Request *http.Request
	Key     protocol.Key
	Name    string
	// Client is what [Options.Client] calls the sender.
	Client string
	// Rejected says that the upstream has answered two leaders with a 4xx, so the
	// requests for the resource now go side by side. Otherwise a client has one
	// unsettled creation at a time for each resource.
	Rejected bool
}

// An Outcome is how a creation went.
type Outcome struct {
	// Status is the upstream's answer. It is 0 if there was none, or if the
	// request was refused, was canceled, or saw another lead.
	Status int
	// Created says that the resource is ready, and did not already exist under
	// the client's handle.
	Created bool
	// Excused marks a failure that is known not to be the resource's: the
	// upstream was down, read-only, congested or refusing, or lost its resources.
	Excused bool
}

// allowed puts the request's bid to the policy, once.
func (r *request) allowed() bool {
	b, policy := r.bid, r.gate.opts.Policy
	if policy == nil || b.asked || r.own || r.background() {
		return true
	}
	settle, ok := policy.Admit(Creation{
		Request:  r.in,
		Key:      r.shape.Key,
		Name:     r.shape.Name,
		Client:   r.gate.Client(r.in),
		Rejected: b.member.Role() == shapecache.Alone,
	})
	if ok {
		b.asked, b.settle = true, settle
	}
	return ok
}
