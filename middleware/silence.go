package middleware

import (
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
)

const (
	// overdueAfter is how long a request that should be prompt may go without an answer.
	// For a creation, another request is then sent beside it.
	overdueAfter = 5 * time.Second
	// hangsAfter is how long a creation may be silent before its snapshot is suspected of hanging.
	hangsAfter = 10 * time.Second
	// lostAfter is the patience for a probe that has been sent again, and so most likely
	// waits for a snapshot.
	lostAfter = 20 * time.Second
	// sameMoment is how far apart answers may come that the upstream has sent together.
	sameMoment = 50 * time.Millisecond
)

// watchSilence sees to it that a creation which says nothing holds up nobody, until
// stop is called.
func (a *attempt) watchSilence() (stop func() bool) {
	if a.request.shape.Opaque {
		return time.AfterFunc(a.instance.patience(), a.park).Stop
	}
	return time.AfterFunc(overdueAfter, a.bid.member.Overdue).Stop
}

// patience is how long a request may be silent before it is taken to be waiting for
// news rather than creating. That is a guess, for protocols that cannot tell.
func (i *instance) patience() time.Duration {
	const times, leastPart, mostTimes = 8, 8, 5
	target := i.gate.Limits().InitialTarget
	i.mu.Lock()
	defer i.mu.Unlock()
	return min(max(times*i.quickest, target/leastPart), mostTimes*target)
}

// measure takes in how long a creation took.
func (i *instance) measure(took time.Duration) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if took <= i.quickest || time.Since(i.quickestAt) > time.Minute {
		i.quickest, i.quickestAt = took, time.Now()
	}
}

// park lets an attempt that has run out of patience hold up nobody: it leaves the
// adaptive limit and its flight. A later sweep offers its permit for a trade.
func (a *attempt) park() {
	a.whileOpen(func() {
		if a.writer.Progress().Status == 0 {
			a.parked.Store(true)
			a.bid.member.Open()
			a.permit.Answered(admission.Created)
		}
	})
	a.attach()
}
