package middleware

import (
	"cmp"
	"slices"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// Status is the state of a gate.
type Status struct {
	Limits admission.Limits
	// Classes is indexed by [admission.Class].
	Classes []ClassStatus
	// Shapes counts the resources that have been found ready in this epoch.
	Shapes int
	// Epoch counts the times that the gate has forgotten all resources.
	Epoch        uint64
	EpochStarted time.Time
	EpochCause   EpochCause // empty in epoch 0
	Upstream     protocol.Health

	Paused, Draining, DryRun bool
}

// ClassStatus is the state of one class.
type ClassStatus struct {
	Class admission.Class
	// Limit is the class's limit, or this gate's share of it.
	Limit int
	InUse int
	// Window is the adaptive limit, and Pending counts the permits under it,
	// which still wait for headers. Both are zero but for the initial class.
	Window, Pending int
	// Waiters counts the clients' requests that are queued for a permit, and
	// Background those that were marked by [Background].
	Waiters, Background int
	// Followers wait for another request's creation, or for a lookup.
	Followers int
	// Returning counts the refused requests that are due back.
	Returning int
	// Rate is how many permits a second the class serves when it is busy.
	Rate float64
}

// A Permit describes one that is held.
type Permit struct {
	// ID is unique within the gate.
	ID    uint64
	Class admission.Class
	Key   protocol.Key
	// Name is the resource's table or path, cut to 128 bytes of valid UTF-8. It
	// is the client's text.
	Name  string
	Since time.Time
	// Waited is how long the request waited for this permit.
	Waited time.Duration
	// Status is what the client was answered, or 0 if it has not been.
	Status int
	// Bytes counts the body sent to the client.
	Bytes int64
	// Background says that the request was marked by [Background].
	Background bool
	// WouldWait says that only a dry run let the request in without waiting.
	WouldWait bool
}

// Status returns the gate's state. Its cost does not grow with the load.
func (g *Gate) Status() Status {
	s := g.state.Load()
	status := Status{
		Limits:       s.limits,
		Shapes:       g.cache.Len(),
		Epoch:        s.epoch,
		EpochStarted: s.epochStarted,
		EpochCause:   s.epochCause,
		Upstream:     s.health,
		Paused:       s.paused,
		Draining:     g.draining.Err() != nil,
		DryRun:       g.opts.DryRun,
	}
	for _, class := range admission.Classes() {
		b := g.buckets[class].Stats()
		status.Classes = append(status.Classes, ClassStatus{
			Class: class, Limit: s.allowance(class).Limit, InUse: b.InUse, Window: b.Window, Pending: b.Pending,
			Waiters: b.Waiters, Background: b.Background, Returning: b.Returning, Rate: b.Rate,
		})
	}
	status.Classes[admission.Initial].Followers = g.flights.Followers() + g.lookups.waiting()
	return status
}

// Permits returns the permits that are held, oldest first.
func (g *Gate) Permits() []Permit {
	holders := g.holders.all()
	permits := make([]Permit, len(holders))
	for i, x := range holders {
		permits[i] = x.snapshot()
	}
	slices.SortFunc(permits, func(a, b Permit) int { return cmp.Compare(a.ID, b.ID) })
	return permits
}

// End takes a permit back from its holder, and reports whether there was one with
// that ID. A client that has been sent nothing is told to retry; a stream ends
// if it is between events; any other response is cut.
func (g *Gate) End(id uint64) bool {
	for _, x := range g.holders.all() {
		if x.info.ID == id {
			return x.end(CutOperator, always)
		}
	}
	return false
}

func always(*outlet) bool { return true }
