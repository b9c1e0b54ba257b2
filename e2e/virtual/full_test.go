//go:build !race

// The race detector would need too much time and memory for these sizes.

package virtual

import (
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim/harm"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

const detectsRaces = false

func TestAMillionClients(t *testing.T) {
	gatetest.Full(t, "this test takes minutes")
	run(t, size{shapes: 100_000, clients: 1_000_000}, *firstSeed)
}

// With no gate, the time of these does not grow with the shapes at all. The gate's
// checks multiply with each round trip, so ten times the shapes take it a round more,
// and each round may need new connections.
func TestTenTimesTheShapesTakeAFewRoundTripsMore(t *testing.T) {
	gatetest.Full(t, "this test takes half a minute")
	const roundTrip = 250 * time.Millisecond
	for _, name := range []string{"start", "blip", "subqueries"} {
		t.Run(name, func(t *testing.T) {
			few := trial{Scenario: harm.Named(name, 0.1), roundTrip: roundTrip}.gated(t)
			_, many := trial{Scenario: harm.Named(name, 1), roundTrip: roundTrip}.compare(t)
			atMost(t, "the growth of the mean time to sync", many.Mean-few.Mean, 3*roundTrip)
		})
	}
}
