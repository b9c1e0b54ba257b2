package middleware

import (
	"context"
	"errors"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware/internal/upstream"
	"github.com/gatekeeper/gatekeeper/shapecache"
)

// An admitter is one of the two ways to hand out permits.
type admitter interface {
	// admit returns the permit under which r may be sent, which is nil if it needs
	// none. If r is neither admitted nor refused, it is to be resolved again.
	admit(r *request) (_ *admission.Permit, admitted bool, _ error)
}

// enforcing is the admitter that makes requests wait, and refuses them.
type enforcing struct{}

func (e enforcing) admit(r *request) (permit *admission.Permit, admitted bool, err error) {
	switch {
	case r.tooLate():
		err = refusal(Draining)
	case r.class == admission.Initial && r.placed:
		err = errPlaced
	case r.class == admission.Initial:
		permit, err = e.admitCreation(r)
		admitted = permit != nil
	default:
		permit, admitted, err = e.admitRead(r)
	}
	if permit != nil && r.tooLate() { // it was granted before the request had heard of the drain
		permit.Release()
		return nil, false, refusal(Draining)
	}
	if errors.Is(err, errWoken) {
		err = nil
	}
	return permit, admitted, err
}

func (enforcing) admitRead(r *request) (*admission.Permit, bool, error) {
	if err := r.awaitUpstream(); err != nil || !needsPermit(r.shape.Kind) {
		return nil, err == nil, err
	}
	if r.class == admission.Subset {
		r.instance.makeRoom(admission.Subset)
	}
	permit, waited, err := r.acquire(r.bucket(), r.ticket())
	if err != nil {
		return nil, false, err
	}
	if waited && r.guarded {
		// The resource may have gone, or come into doubt, in the meantime.
		if exists, _ := r.gate.resolver.resolve(r); !exists {
			permit.Release()
			return nil, false, nil
		}
	}
	return permit, true, nil
}

// admitCreation returns a permit once r is to lead its resource's flight. It
// returns none if the resource has come to exist.
func (e enforcing) admitCreation(r *request) (*admission.Permit, error) {
	r.instance.makeRoom(admission.Initial)
	if !r.mayWait() && !r.checkable() && r.instance.initial.Full() {
		return nil, refusal(Full) // under overload the usual case, so spare it the flight
	}
	if !r.openBid() {
		return nil, refusal(Full)
	}
	for {
		if r.bid.member.Role() == shapecache.Following {
			r.support(true)
		}
		switch role, err := r.follow(r.bid.member, 0); {
		case err != nil:
			return nil, err
		case role == shapecache.Found, r.cameToExist():
			r.landings++
			r.confirmed = true
			return nil, nil
		}

		permit, err := e.queue(r)
		switch {
		case errors.Is(err, errWoken) && !r.steered(): // its role or its lane has changed
		case err != nil:
			return nil, err
		case r.cameToExist() || r.in.Context().Err() != nil || r.bid.overtaken(r):
			permit.Release()
			return nil, nil
		case r.class == admission.Initial && r.likelyDenied():
			permit.Release()
			return nil, errLikelyDenied
		default:
			r.bid.start()
			return permit, nil
		}
	}
}

// queue waits for the permit of a flight's first request.
func (enforcing) queue(r *request) (*admission.Permit, error) {
	b := r.bid
	if err := r.awaitUpstream(); err != nil {
		return nil, err
	}
	b.trial = r.instance.State().Holding
	if b.second = b.member.Role() == shapecache.Second; b.second {
		r.class, b.doubted = admission.Existing, r.instance.State().Doubted
		permit, _, err := r.acquire(r.bucket(), admission.Ticket{})
		return permit, err
	}
	if !r.allowed() {
		return nil, refusal(Quarantined)
	}
	r.class = admission.Initial
	ticket := r.ticket()
	if b.check == nil && r.checkable() {
		b.doubted = r.instance.State().Doubted
		b.check = r.instance.Checks.Join(ticket.Kind, r.wait.wake)
	}

	ticket.Lasting = false
	if b.check != nil {
		switch b.check.Lane() {
		case upstream.Free:
			r.class = admission.Existing
		case upstream.Scout:
			ticket.Scout = true
		}
	}
	if r.class == admission.Initial {
		ticket = r.sign(ticket, r.sender())
	}
	if permit := r.bucket().Try(ticket); permit != nil {
		return permit, nil
	}
	r.support(false)
	r.instance.congested()
	permit, _, err := r.acquire(r.bucket(), ticket)
	return permit, err
}

// awaitUpstream holds the request while the upstream cannot serve it.
func (r *request) awaitUpstream() error {
	if !r.guarded || r.instance.State().Meets(r.need) {
		return nil
	}
	need := r.need
	need.Repeatable = r.repeatable() || r.class == admission.Initial && r.shape.Probe
	return r.await(r.in.Context(), 0, func(ctx context.Context) error {
		return r.instance.Await(ctx, need, r.gate.Limits().MaxWaiters)
	})
}

// cameToExist resolves the request again, as far as that is cheap.
func (r *request) cameToExist() bool {
	r.entry = r.instance.Resolve(r.shape.Key)
	return r.entry.State() == shapecache.Ready && (r.guarded || r.landings < maxLandings)
}

// checkable reports whether the request's answer can show that its resource has
// survived: either it or the gate remembers a handle.
func (r *request) checkable() bool {
	return r.guarded && (r.shape.Handle != "" && r.shape.Probe || r.shape.Fresh && r.entry.State() == shapecache.Doubted)
}

func (r *request) bucket() *admission.Bucket { return r.instance.bucket(r.class) }
