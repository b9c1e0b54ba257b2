package handover

import "github.com/gatekeeper/gatekeeper/protocol"

// A stage is a phase as routing sees it.
type stage uint8

const (
	untried stage = iota // the target has yet to serve a shape
	warming
	ready  // to commit, which another replica may have done already
	moving // or standing by
	moved
	returned // the switch was given up when clients may have moved
)

// A situation is all that decides where one request belongs.
type situation struct {
	mode  Mode
	stage stage
	// The health of each instance, and what is known there of the request's shape.
	oldHealth, targetHealth protocol.Health
	old, target             Belief
	// waiting says that the shape's turn is still to come.
	waiting bool
}

func (s situation) route(r protocol.Request) Side {
	switch {
	case s.stage == untried:
		return Old
	case s.mode == Separate && r.Kind != protocol.Pass:
		return s.routeByHandle(r)
	case s.stage == moved:
		return Target
	case s.mode == Shared && s.stage == moving:
		// A read-only target hears of no change, so it is only better than nothing.
		return targetIf(s.oldHealth == protocol.Down && s.targetHealth != protocol.Down)
	default:
		return Old
	}
}

func (s situation) routeByHandle(r protocol.Request) Side {
	var (
		hasOld    = s.old.Has(r.Handle)
		hasTarget = s.target.Has(r.Handle)
		subset    = r.Kind == protocol.Subset
		open      = s.stage >= moving && s.targetHealth == protocol.Up
	)
	switch {
	case subset && hasOld && !hasTarget && (s.stage != moved || s.oldHealth == protocol.Up):
		// After a subset's 409 the client keeps its rows, and so misses changes.
		return Old
	case s.stage == moved && subset && r.Handle != "" && s.target.Known() && !hasTarget && !s.old.Known():
		return targetIf(s.oldHealth != protocol.Up) // to find out whether it is the old one's
	case s.stage == moved:
		// In both last stages, a replica that disagrees may just have sent the client
		// away. Its download must not have the handle that it has seen expire.
		return targetIf(!r.Fresh || !s.target.Has(r.Expired) || s.oldHealth != protocol.Up)
	case s.stage == returned:
		return targetIf(r.Fresh && s.old.Has(r.Expired) && open)
	case s.old.Has(r.Expired), hasTarget && !hasOld:
		return Target // the client has moved, perhaps through another replica
	case s.stage == warming:
		return Old
	case r.Handle == "" || r.Fresh && hasOld:
		return targetIf(open && !s.target.Has(r.Expired))
	case hasOld:
		return targetIf(open && !s.waiting)

	// The handle is one that this replica has not seen. The gate checks it where
	// the request is sent, and then asks again.
	case !s.target.Known() && (!subset || s.old.Known()):
		return targetIf(s.targetHealth == protocol.Up)
	case !s.old.Known() && !r.Fresh:
		return Old
	default:
		return targetIf(open && !s.target.Has(r.Expired))
	}
}

func targetIf(cond bool) Side {
	if cond {
		return Target
	}
	return Old
}
