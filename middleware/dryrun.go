package middleware

import "github.com/gatekeeper/gatekeeper/admission"

// rehearse serves a request at once, and reports what would have become of it.
// Its permit may be past the limit, so the permits in use show the true demand.
func (v *visit) rehearse(exists bool) error {
	follows := false
	if !exists {
		v.class = admission.Initial
		c := v.join()
		defer c.close()
		x := v.rehearseLead(c)
		switch follows = x == nil; {
		case follows:
		case v.shape.Probe && v.gate.opts.Exists == nil:
			// The probe is counted and not sent. Left to the request itself, the
			// permit would be held for a whole poll.
			_ = x.run(func(*exchange) error { return nil })
		default:
			return x.run((*exchange).forward)
		}
		c.close()
	}
	v.class = v.readClass()
	permit, wouldWait := v.overdraw()
	x := v.exchange(permit, nil)
	x.info.WouldWait = wouldWait || follows
	return x.run((*exchange).forward)
}

// rehearseLead returns the exchange that leads the request's flight, or nil if the
// request would have followed another.
func (v *visit) rehearseLead(c *creation) *exchange {
	var wouldWait bool
	permit, _ := c.seat.TryLead(func() (permit *admission.Permit, _ error) {
		if !v.allowed(c) {
			v.noteRefusal(Quarantined, 0)
		}
		permit, wouldWait = v.overdraw()
		return permit, nil
	})
	if permit == nil {
		return nil
	}
	x := v.exchange(permit, c)
	x.info.WouldWait = wouldWait
	return x
}

// overdraw takes a permit whatever the limit. Those past it stand for the queue,
// and the bucket's rate tells how long that would have been.
func (v *visit) overdraw() (permit *admission.Permit, wouldWait bool) {
	bucket, limits := v.gate.buckets[v.class], v.gate.Limits()
	permit, queued := bucket.Overdraw()
	switch {
	case queued == 0:
	case limits.MaxWait == 0, queued > limits.MaxWaiters:
		v.noteRefusal(Full, 0)
	case float64(queued) > bucket.Stats().Rate*limits.MaxWait.Seconds():
		v.noteRefusal(Timeout, 0)
	default:
		wouldWait = true
	}
	return permit, wouldWait
}
