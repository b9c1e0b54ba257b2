package middleware

import (
	"net/http"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/protocol"
	"github.com/gatekeeper/gatekeeper/shapecache"
)

// maxLookups bounds the calls of the host's Exists that run at once in one lane.
const maxLookups = 256

// hosted is the resolver that asks the host. It shares and bounds the calls. Each
// runs on the goroutine of the request that makes it.
type hosted struct {
	exists  func(*http.Request) (bool, error)
	flights shapecache.Flights
	// A resource that was found lately is usually quick to find again, so it has a
	// lane where it waits behind no search for an unknown one.
	known, unknown *admission.Bucket
}

func (h *hosted) configure(l admission.Limits) {
	for _, b := range []*admission.Bucket{h.known, h.unknown} {
		b.Configure(admission.Settings{Limit: maxLookups, MaxWaiters: l.MaxWaiters})
	}
}

func (h *hosted) waiting() int {
	return h.flights.Followers() + h.known.Stats().Waiters + h.unknown.Stats().Waiters
}

func (h *hosted) resolve(r *request) (exists bool, err error) {
	if !needsPermit(r.shape.Kind) {
		return false, nil
	}
	for {
		if exists, err = h.share(r); err != nil {
			return false, err
		}
		// A creation that ended during the call may have been missed by it.
		r.entry = r.instance.Resolve(r.shape.Key)
		if exists || r.entry.State() != shapecache.Ready || r.landings >= maxLandings {
			return exists, nil
		}
		r.landings++
	}
}

// share calls the host, or waits for the request that does.
func (h *hosted) share(r *request) (bool, error) {
	m := h.flights.Join(shapecache.Key(r.shape.Key), r.gate.Limits().MaxWaiters, r.wait.wake)
	if m == nil {
		return false, refusal(Full)
	}
	defer m.Leave()
	role, err := r.follow(m, briefWait)
	if err != nil || role != shapecache.First {
		return role == shapecache.Found, err
	}

	entry, lane := r.instance.Resolve(r.shape.Key), h.unknown
	if entry.State() == shapecache.Ready {
		lane = h.known
	}
	slot, _, err := r.acquire(lane, admission.Ticket{})
	if err != nil {
		return false, err
	}
	defer slot.Release()
	exists, err := h.exists(r.in)
	switch {
	case r.in.Context().Err() != nil: // the next in line asks again
		return false, r.in.Context().Err()
	case !exists || err != nil:
		entry.Forget()
		m.Land(shapecache.Missing)
		return false, nil
	case entry.State() == shapecache.Ready:
		entry.Confirm()
	default:
		entry.Learn("")
	}
	m.Land(shapecache.Found)
	return true, nil
}

func (*hosted) learn(a *attempt, answer protocol.Answer) {
	switch r := a.request; {
	case r.shape.Kind == protocol.Delete:
		a.deleted(answer)
	case a.bid != nil:
		a.conclude(answer, r.gate.opts.Protocol.Learn(answer))
	}
}

func (h *hosted) noteFault(a *attempt, o *outcome) {
	if o.sent.Cause == string(CutTimeout) {
		h.learn(a, protocol.Answer{Status: http.StatusGatewayTimeout})
	}
}

// onlyWaitsOnClient is false after mere headers: the handler may still be working.
func (*hosted) onlyWaitsOnClient(answer protocol.Answer) bool {
	return answer.Status == http.StatusSwitchingProtocols
}
