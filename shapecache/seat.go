package shapecache

import (
	"context"

	"github.com/gatekeeper/gatekeeper/admission"
)

// A Seat is one request's place in a flight. One goroutine uses it.
type Seat struct {
	flights *Flights
	flight  *flight
	turn    *turn
	key     Key
	ticket  admission.Ticket

	hasTurn, hasHelm bool
}

// TryLead is the part of [Seat.Lead] that takes no waiting, and so no context. It
// returns no permit if another request is ahead, or if acquire returns none. Lead
// may then follow.
func (s *Seat) TryLead(acquire func() (*admission.Permit, error)) (*admission.Permit, error) {
	if s.hasTurn = offer(s.turn.held); !s.hasTurn || len(s.flight.helm) > 0 || s.flight.landed.Err() != nil {
		return nil, nil
	}
	permit, err := acquire()
	if permit == nil || !s.claim(permit) {
		return nil, err
	}
	return permit, nil
}

// Lead waits until the request is to go and create the resource, and returns the
// permit that acquire got for it. It holds no permit while another leads.
//
// It fails with [ErrLanded], with [admission.ErrFull] if it would have to follow
// while maxFollowers do, with an error of acquire, or with the cause of ctx.
func (s *Seat) Lead(ctx context.Context, maxFollowers int, acquire func(context.Context) (*admission.Permit, error)) (*admission.Permit, error) {
	var err error
	if !s.hasTurn {
		if s.hasTurn, err = s.take(ctx, s.turn.held, maxFollowers); err != nil {
			return nil, err
		}
	}
	for {
		if s.hasHelm || s.Alone() || len(s.flight.helm) == 0 {
			permit, err := s.queue(ctx, acquire)
			if err != nil || s.claim(permit) {
				return permit, err
			}
			continue
		}
		if s.hasHelm, err = s.take(ctx, s.flight.helm, maxFollowers); err != nil {
			return nil, err
		}
		if s.ticket.Background {
			// It queues behind everybody, and must not take the flight along.
			yield(&s.hasHelm, s.flight.helm)
		}
	}
}

// Alone reports whether the flight has opened: so many leaders were rejected
// that each request now goes by itself, rather than one after another.
func (s *Seat) Alone() bool {
	select {
	case <-s.flight.open:
		return true
	default:
		return false
	}
}

// Land tells everybody who waits for the resource that it is ready.
func (s *Seat) Land() {
	fs := s.flights
	fs.mu.Lock()
	defer fs.mu.Unlock()
	s.flight.land()
	if f := fs.flights[s.key]; f != nil {
		f.land() // a newer one, if ours has opened
		delete(fs.flights, s.key)
	}
}

// Reject notes that the upstream refused the leader for a reason that may be the
// leader's own, such as its credentials, or may be everybody's.
func (s *Seat) Reject() {
	fs := s.flights
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if s.flight.rejections++; s.flight.rejections == patience {
		close(s.flight.open)
		fs.retireLocked(s.key, s.flight)
	}
}

// Leave gives up the seat, and lets the next request lead. Further calls do
// nothing.
func (s *Seat) Leave() {
	if s.turn == nil {
		return
	}
	yield(&s.hasHelm, s.flight.helm)
	yield(&s.hasTurn, s.turn.held)

	fs := s.flights
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if s.turn.seats--; s.turn.seats == 0 {
		delete(s.flight.turns, s.ticket)
	}
	if len(s.flight.turns) == 0 {
		fs.retireLocked(s.key, s.flight)
	}
	s.turn = nil
}

// claim takes the helm with a permit, or releases that if another was admitted first.
func (s *Seat) claim(permit *admission.Permit) bool {
	s.hasHelm = s.hasHelm || offer(s.flight.helm)
	// A leader lands before it gives up the helm, so look in that order.
	if (s.hasHelm || s.Alone()) && s.flight.landed.Err() == nil {
		return true
	}
	permit.Release()
	return false
}

// take waits for room in slot. It returns without if the flight opens.
func (s *Seat) take(ctx context.Context, slot chan<- struct{}, maxFollowers int) (bool, error) {
	if offer(slot) {
		return true, nil
	}
	defer s.flights.followers.Add(-1)
	if s.flights.followers.Add(1) > int64(maxFollowers) {
		return false, admission.ErrFull
	}
	select {
	case slot <- struct{}{}:
		return true, nil
	case <-s.flight.open:
		return false, nil
	case <-s.flight.landed.Done():
		return false, ErrLanded
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
}

// queue calls acquire, and calls it off if the flight lands meanwhile.
func (s *Seat) queue(ctx context.Context, acquire func(context.Context) (*admission.Permit, error)) (*admission.Permit, error) {
	landed := s.flight.landed
	if landed.Err() != nil {
		return nil, ErrLanded
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(landed, func() { cancel(ErrLanded) })()
	return acquire(ctx)
}

func offer(slot chan<- struct{}) bool {
	select {
	case slot <- struct{}{}:
		return true
	default:
		return false
	}
}

func yield(held *bool, slot <-chan struct{}) {
	if *held {
		<-slot
		*held = false
	}
}
