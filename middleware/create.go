package middleware

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/shapecache"
)

// maxLandings is how many flights a request follows in vain before it goes alone.
// A resource that succeeds and yet never comes to exist would otherwise be served
// to one client at a time.
const maxLandings = 2

// A creation is a request's bid to create a resource.
type creation struct {
	seat   *shapecache.Seat
	ticket admission.Ticket
	asked  bool          // the policy has allowed it
	settle func(Outcome) // the policy's, until it has been called
}

// create serves a request for a resource that is not known to exist: it leads the
// resource's flight, or waits for whoever does.
func (v *visit) create() error {
	g := v.gate
	v.class = admission.Initial
	bucket := g.buckets[admission.Initial]
	if g.draining.Err() != nil {
		return refusal(Draining)
	}
	if !v.mayWait() && bucket.Full() {
		return refusal(Full) // under overload the usual case, so spare it the flight
	}

	c := v.join()
	defer c.close()
	if v.ready() { // a flight landed between resolving and joining
		return errAgain
	}
	permit, err := v.bid(c, bucket)
	switch {
	case errors.Is(err, shapecache.ErrLanded):
		v.landings++
		return errAgain
	case err != nil:
		return err
	case v.ready() || v.r.Context().Err() != nil:
		permit.Release()
		return errAgain
	}
	return v.exchange(permit, c).run((*exchange).lead)
}

// bid returns a permit once the request is to lead its flight.
func (v *visit) bid(c *creation, bucket *admission.Bucket) (*admission.Permit, error) {
	try := func() (*admission.Permit, error) {
		if !v.allowed(c) {
			return nil, refusal(Quarantined)
		}
		return bucket.TryAcquire(), nil
	}
	permit, err := c.seat.TryLead(try)
	if permit != nil || err != nil {
		return permit, err
	}
	err = v.wait(func(ctx context.Context) (err error) {
		permit, err = c.seat.Lead(ctx, v.gate.Limits().MaxWaiters, func(ctx context.Context) (*admission.Permit, error) {
			if permit, err := try(); permit != nil || err != nil {
				return permit, err
			}
			return bucket.Acquire(ctx, c.ticket)
		})
		return err
	})
	return permit, err
}

// join seats the request in its resource's flight.
func (v *visit) join() *creation {
	key := shapecache.Key(v.shape.Key)
	if v.landings >= maxLandings {
		_, _ = rand.Read(key[:]) // never fails
	}
	ticket := v.ticket()
	return &creation{seat: v.gate.flights.Join(key, ticket), ticket: ticket}
}

// ready resolves the request again if that is cheap, which also brings it into
// the current epoch.
func (v *visit) ready() bool {
	if v.gate.opts.Exists != nil {
		return false
	}
	exists, _ := v.resolve()
	return exists
}

// lead is the exchange of a flight's leader.
func (x *exchange) lead() error {
	if x.shape.Probe && x.gate.opts.Exists == nil {
		if err := x.probe(); err != nil {
			return err
		}
	}
	return x.forward()
}

// report tells the policy how the creation went. Only the first call counts. It
// must come before the client's next request can lead.
func (c *creation) report(o Outcome) {
	if settle := c.settle; settle != nil {
		c.settle = nil
		settle(o)
	}
}

// close ends the bid, if no answer has, and lets the next request lead.
func (c *creation) close() {
	defer c.seat.Leave()
	c.report(Outcome{})
}
