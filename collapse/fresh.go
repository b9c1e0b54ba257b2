package collapse

import (
	"net/http"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// confirmedFor is how long an answer from the upstream shows that its handle lives,
// and that its request's credentials are good.
const confirmedFor = 5 * time.Second

// keepable reports whether an answer to q may be kept once it is whole.
func (c *Collapser) keepable(q *request, v *verdict) bool {
	switch {
	case c.opts.CacheSize == NoCache, v.gate != nil && v.gate.DryRun(), v.belief.Switching:
		return false
	case v.status != http.StatusOK, !v.public, len(v.varies) > 0, q.personal():
		return false
	default: // a client whose offset did not advance would ask for it again at once
		return v.page.End != "" && v.page.End != q.read.Offset
	}
}

// lookUpLocked returns the kept answer to q, if it is as good as the upstream's.
func (c *Collapser) lookUpLocked(q *request, a *audience, belief middleware.Belief, now time.Time) *answer {
	res := a.resource
	if len(res.finished)+len(res.tails) == 0 || a.confirmed.IsZero() || a.generation != res.generation {
		return nil
	}
	kept, ok := c.cache.entries.Get(q.place(a))
	switch {
	case !ok, q.reloads(), belief.Switching, !kept.suits(q):
		return nil
	case q.read.Handle != "" && q.read.Handle != kept.page.Handle:
		return nil // the client may have heard of a newer one
	case a.gate != nil && kept.epoch != belief.Epoch:
		res.dropAnswers(&c.cache)
		return nil
	case !a.vouchedFor(kept, belief):
		return nil
	}

	// Anybody can have a poll in flight until it is refused, so one counts only if it
	// follows on from an answer.
	poll := c.flights[position{audience: a.key, handle: res.handle, offset: res.tip, live: true}]
	parked := poll != nil && poll.started.Sub(a.confirmed) < confirmedFor
	switch {
	case !kept.page.Tail && (parked || now.Sub(a.confirmed) < confirmedFor):
		return kept
	case parked && a.gate != nil && belief.Upstream == protocol.Up:
		return kept // a read-only instance would leave the poll parked through any write
	default:
		return nil
	}
}

// vouchedFor reports whether the gate, if there is one, has no doubt of the handle
// that an earlier answer names.
func (a *audience) vouchedFor(earlier *answer, belief middleware.Belief) bool {
	return a.gate == nil || belief.State == middleware.Ready && belief.Has(earlier.page.Handle) &&
		belief.Epoch == earlier.epoch && belief.Upstream != protocol.Down
}
