//go:build !race

// The race detector would need too much time and memory for this size.

package virtual

import (
	"testing"

	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

func TestAMillionClients(t *testing.T) {
	gatetest.Full(t, "this test takes minutes")
	run(t, size{shapes: 100_000, clients: 1_000_000}, *firstSeed)
}
