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
			atMost(t, "the last client's time to recover", got.Recovery, c.allowance(direct.Recovery, got))
			atMost(t, "the time to sync on a shape with a mishap", got.Struck, lostPollLimit+c.allowance(got.Outage, got)-c.allowance(0, outcome{}))
			if !slices.ContainsFunc(c.Groups, func(g harm.Group) bool { return g.Snapshot.Hang || g.Snapshot.Fail != 0 }) {
				atMost(t, "failed snapshots", got.Failed, 0)
			}
		})
	}
}
