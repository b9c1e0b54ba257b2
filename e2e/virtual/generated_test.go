package virtual

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim/harm"
)

// lostPollLimit is how late a lost poll may make the clients of its shape.
const lostPollLimit = 30 * time.Second

// Whatever the load and the faults, the gate tells nobody a falsehood, is no worse for the
// clients that they spare, and is no worse for the database.
func TestGeneratedFaults(t *testing.T) {
	count := *seeds
	if !isSet("seeds") {
		count = sized[uint64](30, 3)
	}
	for seed := *firstSeed; seed < *firstSeed+count; seed++ {
		atEachDistance(t, fmt.Sprint("seed ", seed), harm.Generate(seed), func(t *testing.T, c trial) {
			c.seed = seed
			t.Logf("%s\nreplay: go test ./e2e/virtual -run 'Generated//^%v' -seed %d -seeds 1", c.Name, c.roundTrip, seed)
			direct, got := c.compare(t)
			atMost(t, "the last client's time to recover", got.Recovery, c.recoveryAllowance(direct, got))
			atMost(t, "the time to sync on a shape with a mishap", got.Struck, lostPollLimit+got.Outage+lastClientsBackoff(got))
			// Electric fails a snapshot that has been queued for 10 s, also if it was frozen.
			if got.Frozen < 5*time.Second && !slices.ContainsFunc(c.Groups, func(g harm.Group) bool { return g.Snapshot.Hang || g.Snapshot.Fail != 0 }) {
				atMost(t, "failed snapshots", got.Failed, 0)
			}
		})
	}
}

// recoveryAllowance gives each fault its own allowance. A client that is back a moment
// later than with no gate can be caught by the next fault, and then sits through that.
//
// Snapshots that hang hold the whole pool if they reach it first, which is a matter of luck
// with a gate or without. A gate may let that happen once, since only their silence tells.
func (c trial) recoveryAllowance(direct harm.Result, got outcome) time.Duration {
	if slices.ContainsFunc(c.Groups, func(g harm.Group) bool { return g.Snapshot.Hang }) {
		direct.Recovery = max(direct.Recovery, got.Event+harm.HangTime+c.Floor())
	}
	each := harm.Allowance(0, c.roundTrip)
	return c.allowance(direct.Recovery, got) + time.Duration(c.Faults-1)*each + got.Later + lastClientsBackoff(got)
}

// lastClientsBackoff is how long the unluckiest client stays away after the gate's own restart.
func lastClientsBackoff(got outcome) time.Duration {
	return time.Duration(min(got.Restarts, 1)) * maxBackoff
}
