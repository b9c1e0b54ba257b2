package virtual

import (
	"flag"
	"testing"
	"time"

	"go.uber.org/goleak"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", sized[uint64](3, 1), "how many seeds to run")
	scale     = flag.Float64("scale", sized(0.1, 0.02), "the size of the scenarios; 1 is that of go run ./bench harm")
	progress  = flag.Bool("progress", false, "log the state of each gated scenario twice a second")

	// distances are round trips to the upstream.
	distances = sized([]time.Duration{0, 50 * time.Millisecond, 250 * time.Millisecond}, []time.Duration{50 * time.Millisecond})
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// sized picks a sample for the race detector, which makes these tests ten times slower.
func sized[T any](whole, sample T) T {
	if detectsRaces {
		return sample
	}
	return whole
}

func skipUnderRace(t *testing.T) {
	if detectsRaces {
		t.Skip("this test is too slow with the race detector; run it without")
	}
}

func isSet(name string) (set bool) {
	flag.Visit(func(f *flag.Flag) { set = set || f.Name == name })
	return set
}
