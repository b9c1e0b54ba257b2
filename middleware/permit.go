package middleware

import (
	"context"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// A Permit describes one that is held.
type Permit struct {
	// ID is unique within the gate.
	ID    uint64
	Class admission.Class
	Key   protocol.Key
	// Name is the resource's table or path, cut to 128 bytes of valid UTF-8. It
	// is the client's text.
	Name string
	// Table is the table as [protocol.TableName] spells it, if there is one.
	Table string
	// Client and RequestID say whose request it is. Only [Gate.Permits] fills them
	// in: an observer can ask [Gate.Client] and [RequestID].
	Client, RequestID string
	// Lasting says that the request is a poll or a stream.
	Lasting bool
	Since   time.Time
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

// PermitFrom returns the permit under which a request runs, given its context.
func PermitFrom(ctx context.Context) (Permit, bool) {
	if a := attemptOf(ctx); a != nil && needsPermit(a.request.shape.Kind) {
		return a.snapshot(), true
	}
	return Permit{}, false
}

// Permits returns the permits that are held, oldest first.
func (g *Gate) Permits() []Permit {
	holders := g.holders.All()
	permits := make([]Permit, 0, len(holders))
	for _, a := range holders {
		p := a.snapshot()
		// A holder that is busy goes unnamed: the caller may be its own observer.
		if a.mu.TryLock() {
			if !a.over {
				p.Client, p.RequestID = g.Client(a.out), RequestID(a.out)
			}
			a.mu.Unlock()
		}
		permits = append(permits, p)
	}
	return permits
}

// End takes a permit back from its holder, and reports whether there was one with
// that ID. A client that has been sent nothing is told to retry; a stream ends
// if its client can resume there; any other response is cut.
func (g *Gate) End(id uint64) bool {
	for _, a := range g.holders.All() {
		if a.info.Load().ID == id {
			return a.writer.End(string(CutOperator))
		}
	}
	return false
}

// describe describes the permit that the request has just been given.
func (r *request) describe() Permit {
	p := Permit{
		ID: r.gate.lastID.Add(1), Class: r.class, Key: r.shape.Key, Name: r.shape.Name, Table: r.shape.Table, Lasting: r.shape.Lasting,
		Since: time.Now(), Waited: r.wait.spent - r.wait.reported, Background: r.background(), WouldWait: r.wait.spared,
	}
	r.wait.reported = r.wait.spent
	return p
}

func (a *attempt) snapshot() Permit {
	p, sent := *a.info.Load(), a.writer.Progress()
	p.Status, p.Bytes = sent.Status, sent.Bytes
	return p
}
