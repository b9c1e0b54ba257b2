package middleware

import (
	"sync"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/protocol"
)

const (
	// rampStep is long enough for an upstream to say that a handle is dead.
	rampStep = 50 * time.Millisecond
	// rampFloor is how many polls may start at once after a quiet spell. It must
	// be enough to give the surprises for an epoch.
	rampFloor = 2 * surpriseCount
	// rampGrowth is how many times more polls each step takes than the last.
	rampGrowth = 4
)

// A ramp lets a sudden wave of polls start gradually.
//
// When a load balancer switches and the old upstream answers all its polls, they
// all come back at once, for resources that the gate still believes in. Each would
// start a creation on the new upstream before the first had been answered. With
// the ramp, the first few end the epoch for the rest. A steady stream of polls,
// however fast, is not held up, and a wave of 10,000 by a quarter of a second.
type ramp struct {
	mu        sync.Mutex
	began     time.Time // the current step
	allowance int
	parked    int          // polls of this step that have not been answered
	last      protocol.Key // a second poll for it can create nothing more
}

// enter returns the step in which the poll may start, or how long it is to wait.
func (r *ramp) enter(key protocol.Key) (step time.Time, wait time.Duration) {
	now := time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	if steps := now.Sub(r.began) / rampStep; steps > 0 {
		// What goes unused fades by half with each step.
		r.allowance = max(rampFloor, r.allowance>>steps, rampGrowth*r.parked>>(steps-1))
		r.began, r.parked = now, 0
	}
	switch {
	case key == r.last:
		return time.Time{}, 0
	case r.parked >= r.allowance:
		return time.Time{}, rampStep - now.Sub(r.began)
	}
	r.parked++
	r.last = key
	return r.began, 0
}

// leave notes that a poll is over. One that ends within its step makes room.
func (r *ramp) leave(step time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if step.Equal(r.began) {
		r.parked--
	}
}

// poll serves a poll for a resource that is believed to exist under a handle.
func (v *visit) poll() error {
	step, wait := v.gate.polls.enter(v.shape.Key)
	if wait > 0 {
		time.Sleep(wait) // too short to be worth ending early
		return errAgain
	}
	defer v.gate.polls.leave(step)
	return v.read()
}

// mayResend reports whether a request that found its connection closed is to go
// on a new one. Many at once may be a restart behind a port that stays open, so
// those that could create a resource unpaced go by way of a ramp.
func (x *exchange) mayResend() bool {
	if x.info.Class != admission.Existing {
		return !x.overtaken()
	}
	for !x.overtaken() {
		_, wait := x.gate.resends.enter(x.shape.Key)
		if wait == 0 {
			return true
		}
		time.Sleep(wait)
	}
	return false
}
