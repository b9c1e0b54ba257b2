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

// The gate's checks multiply with each round trip, so more shapes cost it most where
// the upstream is far away.
func TestTenTimesTheShapesStayWithinTheAllowance(t *testing.T) {
	gatetest.Full(t, "this test takes half a minute")
	for _, name := range []string{"start", "blip", "subqueries"} {
		t.Run(name, func(t *testing.T) {
			trial{Scenario: harm.Named(name, 1), roundTrip: 250 * time.Millisecond}.compare(t)
		})
	}
}
