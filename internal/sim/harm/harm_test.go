package harm_test

import (
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/sim/harm"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// playDirect plays a scenario with no proxy, where the results can be worked out.
func playDirect(t *testing.T, name string, roundTrip time.Duration) (result harm.Result) {
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(time.Minute) // for the last packets and timeouts
		var err error
		result, err = harm.Named(name, 0.02).Play(t.Context(), harm.Setup{Network: new(sim.Network), RoundTrip: roundTrip})
		if err != nil {
			t.Fatal(err)
		}
	})
	return result
}

func TestAResumingClientNeedsAConnectionAndARequest(t *testing.T) {
	got := playDirect(t, "start", 50*time.Millisecond)
	if want := (harm.Result{Mean: 100 * time.Millisecond, P99: 100 * time.Millisecond, Clients: 180}); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestWithNoGateEveryCreationEscapes(t *testing.T) {
	// The pool of 16 takes three turns of 250 ms.
	got := playDirect(t, "silent", 0)
	want := harm.Result{Recovery: 750 * time.Millisecond, Clients: 40, Refetches: 40, Started: 40, Unawaited: 40, PeakPending: 40}
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestClientsThatGiveUpCountWithAllTheirTime(t *testing.T) {
	if got := playDirect(t, "router-404", 0); got.Dead != 20 || got.Away != 20 || got.Mean < 5*time.Second {
		t.Errorf("got %v, want all 20 dead and away for the 5 s of the writes", got)
	}
}

func TestASeedAlwaysGivesTheSameScenario(t *testing.T) {
	if a, again, b := harm.Generate(1).Name, harm.Generate(1).Name, harm.Generate(2).Name; a != again || a == b {
		t.Errorf("got %q and %q for one seed, and %q for another", a, again, b)
	}
}
