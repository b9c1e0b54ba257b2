package middleware

import (
	"context"
	"time"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// A Trip is what has become of a [Party]'s request so far. All but Unframed is zero
// unless the request has reached a gate.
type Trip struct {
	// Gate is the one that it has reached, and Key is how that knows its resource.
	Gate *Gate
	Key  protocol.Key
	// Sent is when it, or a probe for it, last went to the upstream. It is zero while
	// the request waits at the gate.
	Sent time.Time
	// Waited is how long it has waited there.
	Waited time.Duration

	// Local says that the gate has made up the answer.
	Local bool
	// Fleeting says that the gate has marked the answer no-store for the sake of caches
	// further out, though it suits all who are waiting for it now.
	Fleeting bool
	// Unframed says that the answer's body ends when its connection does, so that its
	// end cannot be told from a cut.
	Unframed bool

	instance, current *instance // where it was sent, and which one served by default then
}

// Superseded reports whether the request went to an instance that a switch has
// replaced since.
func (t Trip) Superseded() bool {
	return t.instance != nil && t.instance != t.Gate.current() && t.current != t.Gate.current()
}

// Trip returns what has become of the party's request.
func (p *Party) Trip() Trip {
	p.tripMu.Lock()
	defer p.tripMu.Unlock()
	return p.trip
}

// Unframed is how a proxy says, before it writes the header of the response to the
// request with that context, that the body has neither a length nor chunks.
func Unframed(ctx context.Context) { partyOf(ctx).note(func(t *Trip) { t.Unframed = true }) }

// note edits the trip. It does nothing for a nil party.
func (p *Party) note(edit func(*Trip)) {
	if p == nil {
		return
	}
	p.tripMu.Lock()
	defer p.tripMu.Unlock()
	edit(&p.trip)
}

// sending is called before the request, or a probe for it, goes to the upstream.
func (r *request) sending() {
	r.party.note(func(t *Trip) {
		t.Sent, t.Unframed, t.instance, t.current = time.Now(), false, r.instance, r.steering.current
	})
}
