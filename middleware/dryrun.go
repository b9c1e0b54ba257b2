package middleware

import (
	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/shapecache"
)

// dryRun is the admitter that lets every request in at once, and reports what
// would have become of it. Its permits may be past the limit, so those in use show
// the true demand.
type dryRun struct{}

func (d dryRun) admit(r *request) (*admission.Permit, bool, error) {
	if !needsPermit(r.shape.Kind) {
		return nil, true, nil
	}
	if r.class != admission.Initial {
		return d.overdraw(r), true, nil
	}

	leads := r.openBid() && r.bid.member.Role() == shapecache.First
	if leads {
		if !r.allowed() {
			r.noteRefusal(Quarantined, 0)
		}
		permit := d.overdraw(r)
		if !r.shape.Probe || r.gate.opts.Exists != nil {
			return permit, true, nil
		}
		d.countProbe(r, permit)
	}
	r.closeBid()
	r.class = classify(r.shape.Kind, true)
	permit := d.overdraw(r)
	r.wait.spared = r.wait.spared || !leads
	return permit, true, nil
}

// countProbe accounts for a probe without sending it. Left to the request itself,
// the permit would be held for a whole poll.
func (dryRun) countProbe(r *request, permit *admission.Permit) {
	a := r.newAttempt(permit)
	defer a.release()
	a.open()
	a.returned = true
}

// overdraw takes a permit whatever the limit. Those past it stand for the queue,
// and the bucket's rate tells how long that would have been.
func (dryRun) overdraw(r *request) *admission.Permit {
	bucket, limits := r.bucket(), r.gate.Limits()
	permit, queued := bucket.Overdraw()
	switch r.wait.spared = false; {
	case queued == 0:
	case limits.MaxWait == 0, queued > limits.MaxWaiters:
		r.noteRefusal(Full, 0)
	case float64(queued) > bucket.Stats().Rate*limits.MaxWait.Seconds():
		r.noteRefusal(Timeout, 0)
	default:
		r.wait.spared = true
	}
	return permit
}
