package sim

import (
	"net/http"
	"time"
)

// park reports whether the log changed within limit. Only an active instance
// hears of that.
func (x *exchange) park(log logState, limit time.Duration) bool {
	end := time.Now().Add(limit)
	x.mu.Lock()
	x.stats.Parked++
	x.shape.parked++
	if !x.sse {
		x.turns++
		x.polls[x] = x.turns
	}
	healthy := x.healthy
	x.mu.Unlock()
	defer x.unpark()

	if !x.wait(healthy, limit) || !x.wait(log.quiet.Done(), time.Until(end)) {
		return false
	}
	if x.state(x.shape).silent {
		return x.wait(nil, time.Until(end))
	}
	return true
}

func (x *exchange) unpark() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.stats.Parked--
	x.shape.parked--
	delete(x.polls, x)
}

// wait reports whether event came within limit, and does not return while the
// instance is suspended. Electric does not notice that an HTTP/1.1 client has left,
// so the handler of one that has returns while a ghost waits in its place.
func (x *exchange) wait(event <-chan struct{}, limit time.Duration) bool {
	if !closed(event) && limit > 0 {
		timeout := time.NewTimer(limit)
		select {
		case <-event:
			timeout.Stop()
		case <-timeout.C:
		case <-x.life.Done():
		case <-x.r.Context().Done():
			ghost := &exchange{Electric: x.Electric, life: x.life, permit: x.permit, underWay: x.underWay}
			x.permit, x.underWay = nil, false
			go ghost.linger(event, timeout)
		}
	}
	x.awaitResume()
	x.abortIfStopped()
	return closed(event)
}

func (x *exchange) linger(event <-chan struct{}, timeout *time.Timer) {
	defer x.leave()
	select {
	case <-event:
	case <-timeout.C:
	case <-x.life.Done():
	}
}

// awaitResume holds the request for as long as the instance is suspended.
func (x *exchange) awaitResume() {
	for thawed := x.thawed.Load(); thawed != nil; thawed = x.thawed.Load() {
		select {
		case <-*thawed:
			x.abortIfStopped()
		case <-x.r.Context().Done():
			panic(http.ErrAbortHandler)
		}
	}
}

func (x *exchange) abortIfStopped() {
	if x.life.Err() != nil {
		panic(http.ErrAbortHandler)
	}
}
