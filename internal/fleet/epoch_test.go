package fleet

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
)

// epochCounter returns a check of how many epochs each replica has had since.
func epochCounter(t *testing.T, fleet []*replica) func(want ...uint64) {
	var first []uint64
	for _, r := range fleet {
		first = append(first, r.gate.Status().Epoch)
	}
	return func(want ...uint64) {
		t.Helper()
		for i, r := range fleet {
			if got := r.gate.Status().Epoch - first[i]; got != want[i] {
				t.Errorf("replica %d has had %d epochs, want %d", i, got, want[i])
			}
		}
	}
}

func TestEpochReachesTheOthersWithinASecondAndDoesNotEcho(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 24)
		fleet := w.settled(3)
		wantEpochs := epochCounter(t, fleet)

		fleet[0].gate.StartEpoch(middleware.CauseSurprises)
		time.Sleep(time.Second)
		wantEpochs(1, 1, 1)
		if got := fleet[1].gate.Status().EpochCause; got != CauseFleet {
			t.Errorf("cause = %q, want %q", got, CauseFleet)
		}

		newcomer := w.join()
		time.Sleep(time.Minute)
		wantEpochs(1, 1, 1)
		if newcomer.gate.Status().EpochCause == CauseFleet {
			t.Error("a new replica took up an epoch from before its start")
		}

		fleet[2].gate.StartEpoch(middleware.CauseSurprises)
		time.Sleep(time.Second)
		wantEpochs(2, 2, 2)
	})
}

func TestEpochThatAllSeeIsNotMultiplied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fleet := newWorld(t, 24).settled(20)
		before := fleet[0].gate.Status().Epoch
		for _, r := range fleet {
			r.gate.StartEpoch(middleware.CauseSurprises)
			time.Sleep(2 * time.Millisecond)
		}
		time.Sleep(time.Minute)
		for i, r := range fleet {
			if got := r.gate.Status().Epoch - before; got != 1 {
				t.Errorf("replica %d has had %d epochs, want only its own", i, got)
			}
		}
	})
}

func TestEpochsCrossAPartitionWhenItHeals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fleet := newWorld(t, 24).settled(3)
		wantEpochs := epochCounter(t, fleet)
		fleet[0].link.cut.Store(true)
		fleet[1].link.cut.Store(true)
		time.Sleep(time.Second)
		fleet[0].gate.StartEpoch(middleware.CauseSurprises)
		time.Sleep(time.Minute)
		fleet[0].link.cut.Store(false)
		time.Sleep(time.Minute)
		wantEpochs(1, 0, 1)
		fleet[1].link.cut.Store(false)
		time.Sleep(time.Minute)
		wantEpochs(1, 1, 1)
	})
}
