package fleet

import (
	"bytes"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
)

func TestBusyReplicaGetsTheRestWithinASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 24)
		w.create = func() { time.Sleep(50 * time.Millisecond) }
		fleet := w.settled(3)
		wantShares(t, fleet, 8, 8, 8)

		stop := fleet[0].load(50)
		time.Sleep(time.Second)
		wantShares(t, fleet, 22, 1, 1)

		stop()
		fleet[1].load(50)
		time.Sleep(time.Second)
		wantShares(t, fleet, 1, 22, 1)

		fleet[2].load(50)
		time.Sleep(time.Second)
		wantShares(t, fleet, 1, 12, 11)
		w.wantPeak(24)
	})
}

func TestPausedReplicaLeavesItsShareToTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fleet := newWorld(t, 24).settled(2)
		fleet[0].gate.Pause()
		fleet[0].load(50)
		fleet[1].load(50)
		time.Sleep(time.Second)
		wantShares(t, fleet, 1, 23)
	})
}

func TestSubsetLimitIsSharedToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, r := range newWorld(t, 24).settled(4) {
			classes := r.gate.Status().Classes
			if subset, existing := classes[admission.Subset].Limit, classes[admission.Existing].Limit; subset != 16 || existing != 10_000 {
				t.Errorf("subset limit %d and existing limit %d, want a quarter of 64 and all of 10000", subset, existing)
			}
		}
	})
}

func TestShareMovesOnlyAsItsPermitsComeBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 24)
		w.create = func() { time.Sleep(15 * time.Second) }
		fleet := w.settled(2)
		fleet[0].load(50)
		time.Sleep(time.Second)
		fleet[1].load(50)
		time.Sleep(10 * time.Second)
		wantShares(t, fleet, 12, 1)
		time.Sleep(6 * time.Second)
		wantShares(t, fleet, 12, 12)
		w.wantPeak(24)
	})
}

func TestStoppedReplicaReturnsItsShareAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fleet := newWorld(t, 24).settled(2)
		fleet[0].stop()
		time.Sleep(2 * roundEvery)
		wantShares(t, fleet, 0, 24)
		if got := fleet[1].Status().Replicas; len(got) != 1 || !got[0].Self {
			t.Errorf("replicas = %+v, want only itself", got)
		}
	})
}

func TestKilledReplicaReturnsItsShareWhenItsLeaseEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fleet := newWorld(t, 24).settled(2)
		killed := time.Now()
		fleet[0].kill()
		time.Sleep(time.Until(killed.Add(3 * time.Second)))
		wantShares(t, fleet[1:], 12)
		time.Sleep(time.Until(killed.Add(leaseFor + 2*roundEvery)))
		wantShares(t, fleet[1:], 24)
		if got := fleet[1].Status().Replicas; len(got) != 2 || got[0].ID != "gate-001" || !got[0].Lost || !got[0].equal(Shares{}) {
			t.Errorf("replicas = %+v, want gate-001 lost and holding nothing", got)
		}
	})
}

func TestFleetRidesOutItsDatabaseWithinTheTotal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		w := newWorld(t, 24)
		fleet := w.settled(2)
		w.logger = slog.New(slog.NewTextHandler(&log, nil))
		fleet = append(fleet, w.join())
		fleet[0].load(50)
		time.Sleep(2 * time.Second)

		w.db.down.Store(true)
		fleet[1].load(50)
		fleet[2].load(50)
		time.Sleep(time.Second)
		wantShares(t, fleet, 8, 1, 1)
		time.Sleep(LostFor + time.Minute)
		wantShares(t, fleet, 8, 8, 8)
		if s := fleet[2].Status(); s.Connected || s.Failures == 0 || len(s.Replicas) != 3 {
			t.Errorf("status = %+v, want three replicas, failures and no connection", s)
		}

		// The first one back must not take the absence of the others for room.
		fleet[1].link.cut.Store(true)
		w.db.down.Store(false)
		time.Sleep(time.Second)
		fleet[1].link.cut.Store(false)
		time.Sleep(2 * leaseFor)
		wantShares(t, fleet, 8, 8, 8)
		w.wantPeak(24)
		if !fleet[2].Status().Connected {
			t.Error("the replica did not rejoin")
		}

		fleet[2].stop()
		if lost, joined := strings.Count(log.String(), "conservative share"), strings.Count(log.String(), "fleet joined"); lost != 1 || joined != 2 {
			t.Errorf("logged %d losses and %d joins, want 1 and 2:\n%s", lost, joined, &log)
		}
	})
}

func TestPartitionOvershootsByAnEvenShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 24)
		fleet := w.settled(3)
		fleet[0].load(50)
		time.Sleep(time.Second)
		fleet[0].link.cut.Store(true)
		fleet[1].load(50)
		time.Sleep(2 * leaseFor)
		wantShares(t, fleet, 8, 23, 1)

		// A lost replica still counts, so the next one to be cut off takes no more.
		fleet[1].link.cut.Store(true)
		fleet[2].load(50)
		w.wantPeak(24 + 8)
		time.Sleep(2 * leaseFor)
		wantShares(t, fleet, 8, 8, 24)
		w.wantPeak(24 + 2*8)

		fleet[0].link.cut.Store(false)
		fleet[1].link.cut.Store(false)
		time.Sleep(roundTimeout + 2*time.Second)
		wantShares(t, fleet, 8, 8, 8)
		w.wantPeak(24 + 2*8)
	})
}

func TestReplicaStartsWithoutTheDatabase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 300)
		w.db.down.Store(true)
		r := w.join()
		wantShares(t, []*replica{r}, 30)
		w.db.down.Store(false)
		time.Sleep(time.Second)
		wantShares(t, []*replica{r}, 300)
	})
}

// The upstream runs 16 snapshots at a time, and fails those that queue for 10 s.
// The total alone would let them queue for 19 s.
func TestAdaptiveLimitHoldsWhenAllReplicasGrowAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 300)
		w.limits.InitialMin = 16
		pool := make(chan struct{}, 16)
		var late, created atomic.Int64
		w.create = func() {
			queued := time.Now()
			pool <- struct{}{}
			if time.Since(queued) > 10*time.Second {
				late.Add(1)
			}
			time.Sleep(time.Second)
			<-pool
			created.Add(1)
		}
		for _, r := range w.settled(10) {
			r.load(60)
		}
		time.Sleep(time.Minute)
		t.Logf("%d created, at most %d pending", created.Load(), w.takePeak())
		if late.Load() > 0 || created.Load() < 16*55 {
			t.Errorf("%d snapshots queued for too long and %d were created, want none and about %d", late.Load(), created.Load(), 16*60)
		}
	})
}
