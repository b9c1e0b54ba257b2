// Package harm plays the faults in which a gate could do more harm than good. Each
// [Scenario] runs with any proxy or none between the clients and a simulated
// Electric, in virtual time or over sockets, so that the results can be compared.
package harm

import (
	"fmt"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// A Scenario is an event under a load.
type Scenario struct {
	Name   string
	Groups []Group
	// Writes is how many a second go to the groups' shapes, for Lasts from the end of
	// the event. Before them, each shape gets one write, unless Gentle is set.
	Writes int
	Lasts  time.Duration
	Gentle bool
	// Backends is how many instances stand behind a load balancer; 0 for one
	// instance and no balancer.
	Backends int
	Electric sim.Options

	event event
}

// Floor is how long the database needs for the shapes of the recovering clients, if
// its usual pool is never idle.
func (s Scenario) Floor() time.Duration {
	const pool = 16
	var work time.Duration
	for _, g := range s.Groups {
		if g.Fate == Recovering {
			work += time.Duration(len(g.Shapes)) * g.Snapshot.Time
		}
	}
	return work / pool
}

// A Group is a set of clients that the event treats alike.
type Group struct {
	Shapes   []sim.Shape
	Clients  int // on each shape; default 1
	Snapshot sim.Snapshot
	Fate     Fate
	Start    Start
	Join     time.Duration // for a late group: how long after the event's end it comes
	Rate     int           // bytes a second at which its clients read; 0 for no limit
}

// Fate says what the event means for a group.
type Fate int

const (
	// Spared clients have no part in the trouble. It is their time that is compared.
	Spared Fate = iota
	// Recovering clients have to wait for the database, and are waited for.
	Recovering
	// Abandoned clients may never be served, and are not waited for.
	Abandoned
)

// Start says when a group's clients come, and with what.
type Start int

// All but the first come late, which is after the event.
const (
	Live     Start = iota // following their shapes before the event
	Resuming              // with the handle of a shape that exists
	Joining               // with nothing, to a shape that exists
	Creating              // with nothing, to a shape that does not
	Dead                  // with the handle of a shape that does not
)

// Setup says where a scenario is played.
type Setup struct {
	Network   *sim.Network  // nil for loopback
	RoundTrip time.Duration // to the upstream, from the proxy or else the clients
	Seed      uint64
	// Proxy, if set, starts one in front of the upstream's URL and returns its own.
	Proxy func(upstream string) (url string, err error)
	// OnEvent, if set, is called as the measurement begins.
	OnEvent func()
	// OnProgress, if set, is given a line on the state now and then.
	OnProgress func(line string)
}

// Result is what was measured from the start of the event.
type Result struct {
	// Mean and P99 are of the spared clients' times to sync. That is the longest for
	// which a client lacked its snapshot or a write. One that never got them counts
	// with all the time that it was given.
	Mean, P99 time.Duration
	Errors    int // seen by spared clients

	Recovery  time.Duration // until the last recovering client had its shape again
	Clients   int
	Refetches int
	Dead      int   // clients that gave up
	LastDeath error // and why
	Away      int   // clients that were waited for, and still lack rows or have wrong ones

	Started, Failed int // snapshots
	Unawaited       int // of those started, by a stale handle
	PeakPending     int // snapshots without their first row, on one instance
}

func (r Result) String() string {
	return fmt.Sprintf("mean %v p99 %v errors %d | recovery %v refetches %d dead %d away %d of %d | snapshots %d failed %d unawaited %d peak %d",
		r.Mean.Round(time.Millisecond), r.P99.Round(time.Millisecond), r.Errors,
		r.Recovery.Round(time.Millisecond), r.Refetches, r.Dead, r.Away, r.Clients, r.Started, r.Failed, r.Unawaited, r.PeakPending)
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
