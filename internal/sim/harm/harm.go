// Package harm plays the faults in which a gate could do more harm than good. Each
// [Scenario] runs with any proxy or none between the clients and a simulated
// Electric, in virtual time or over sockets, so that the results can be compared.
package harm

import (
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// HangTime is after how long Electric gives up on a snapshot that hangs.
const HangTime = 30 * time.Second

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

	// Faults counts those of a generated event.
	Faults int

	event event
}

// Floor is how long the database needs for the shapes of the recovering clients, if
// its usual pool is never idle.
func (s Scenario) Floor() time.Duration {
	const pool = 16
	var work time.Duration
	for _, g := range s.Groups {
		if g.Fate == Recovering && g.Start != Visiting {
			work += time.Duration(len(g.Shapes)) * g.Snapshot.Time
		}
	}
	return work / pool
}

// OwnTime is how long the database needs after the event: the floor, and the wait for
// late clients and for the slowest snapshot.
func (s Scenario) OwnTime() time.Duration {
	var last time.Duration
	for _, g := range s.Groups {
		if g.Fate == Recovering && g.Start != Visiting {
			last = max(last, g.Join+g.Snapshot.Time)
		}
	}
	return s.Floor() + last
}

// A Group is a set of clients that the event treats alike.
type Group struct {
	Shapes   []sim.Shape
	Clients  int // on each shape; default 1
	Snapshot sim.Snapshot
	Fate     Fate
	Start    Start
	Join     time.Duration // for a late group: how long after the event's end it comes
	Written  bool          // its shapes get writes although it is abandoned
	Rate     int           // bytes a second at which its clients read; 0 for no limit

	// Each shape has a user. With a TokenLife its clients send that user's tokens. With
	// Subjects they all ask for the whole table, and an authorizer gives each user's part.
	TokenLife time.Duration
	Subjects  bool
	SSE       bool
}

// Fate says what the event means for a group.
type Fate int

const (
	// Spared clients have no part in the trouble. It is their time that is compared.
	Spared Fate = iota
	// Recovering clients have to wait for the database, and are waited for.
	Recovering
	// Slowed clients are waited for, and not timed.
	Slowed
	// Abandoned clients may never be served, and are not waited for.
	Abandoned
)

// Start says when a group's clients come, and with what.
type Start int

// All but the first and the last come late, which is after the event.
const (
	Live     Start = iota // following their shapes before the event
	Resuming              // with the handle of a shape that exists
	Joining               // with nothing, to a shape that exists
	Creating              // with nothing, to a shape that does not
	Dead                  // with the handle of a shape that does not
	Visiting              // with nothing, at any time within Join of the event's start
)

// Setup says where a scenario is played.
type Setup struct {
	Network   *sim.Network  // nil for loopback
	RoundTrip time.Duration // to the upstream, from the proxy or else the clients
	Seed      uint64
	// Proxy, if set, starts one in front of the upstream's URL and returns its own.
	Proxy func(upstream string) (url string, err error)
	// Operator acts on that proxy. Without one, the upstream suffers the like of it.
	Operator Operator
	// OnEvent, if set, is called as the measurement begins.
	OnEvent func()
	// OnProgress, if set, is given a line on the state now and then.
	OnProgress func(line string)
}

// An Operator acts on a proxy.
type Operator interface {
	Pause()
	Resume()
	// Stop returns when the process has ended, as after SIGTERM or else SIGKILL.
	Stop(graceful bool)
	// Start starts another at the same address.
	Start()
}
