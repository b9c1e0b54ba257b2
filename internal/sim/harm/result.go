package harm

import (
	"fmt"
	"time"
)

// Result is what was measured from the start of the event.
type Result struct {
	// Mean and P99 are of the spared clients' times to sync. That is the longest for
	// which a client lacked its snapshot or a write. One that never got them counts
	// with all the time that it was given.
	Mean, P99 time.Duration
	// Errors counts those that spared clients saw, but for the 401s to a retry or a download
	// whose token had expired. Only an application can answer those, with a new token.
	Errors int
	// Struck is the longest time to sync on a shape that a mishap has hit. A mishap that a
	// client cannot survive may have one victim, who counts nowhere.
	Struck time.Duration

	Recovery  time.Duration // until the last recovering client had its shape again
	Clients   int
	Refetches int
	Dead      int                // clients that gave up, though they were neither revoked nor cut off in a download
	DeadOf    [Abandoned + 1]int // all that gave up, by their fate, but for those on a shape with a mishap
	LastDeath error              // and why
	Away      int                // clients that were waited for, and still lack rows or have wrong ones
	Leaked    int                // clients that have a row of another's shape

	// These are the largest ages of what any client lacked though it was told otherwise:
	// a write to its shape, a write past a catch-up's position, and a change of schema.
	FalselyCurrent, OldPosition, OldSchema time.Duration
	// These say how long after their revocation users could still send a request that was served.
	RevokedReads, RevokedPolls time.Duration

	Event      time.Duration // how long the event lasted
	Outage     time.Duration // the part of it in which nobody could be served
	Later      time.Duration // the part of that which came after the first fault
	Frozen     time.Duration // the longest for which the instance stood still
	Restarts   int           // of the proxy
	Restarting time.Duration // the part of the outage that those took

	Started, Failed int // snapshots
	Unawaited       int // of those started, by a stale handle
	PeakPending     int // snapshots without their first row, on one instance
}

func (r Result) String() string {
	round := func(d time.Duration) time.Duration { return d.Round(time.Millisecond) }
	return fmt.Sprintf("mean %v p99 %v errors %d struck %v | event %v outage %v | recovery %v refetches %d dead %d away %d of %d | snapshots %d failed %d unawaited %d peak %d",
		round(r.Mean), round(r.P99), r.Errors, round(r.Struck), round(r.Event), round(r.Outage),
		round(r.Recovery), r.Refetches, r.Dead, r.Away, r.Clients, r.Started, r.Failed, r.Unawaited, r.PeakPending)
}

// Allowance is the mean time to sync that a gate may give the spared clients, if
// they have direct with no proxy.
func Allowance(direct, roundTrip time.Duration) time.Duration {
	return direct*5/4 + max(2*time.Second, 10*roundTrip)
}

// MayEscape is how many creations may pass a gate's limit before it has noticed a
// loss: a hundred, and those that the steady writes cause in one round trip.
func MayEscape(s Scenario, roundTrip time.Duration) int {
	return 100 + int(float64(s.Writes)*roundTrip.Seconds())
}
