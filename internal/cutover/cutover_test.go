package cutover

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
)

// disagreement bounds the refetches of a client while replicas route differently,
// which they do for up to two rounds: one for each round trip there and back.
const disagreement = 20

// fleetTest gives a test three replicas, of which the first has begun a switch.
func fleetTest(t *testing.T, before func(*rig), test func(t *testing.T, r *rig, first *replica)) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 3)
		if before != nil {
			before(r)
		}
		r.must(r.replicas[0].Begin(t.Context(), Request{To: green}))
		test(t, r, r.replicas[0])
	})
}

func (r *rig) awaitFirstMove() {
	for r.crowd.Stats().Refetches == 0 {
		time.Sleep(time.Millisecond)
	}
}

func TestOneCallMovesEveryReplica(t *testing.T) {
	fleetTest(t, nil, func(t *testing.T, r *rig, first *replica) {
		if err := r.replicas[1].Begin(t.Context(), Request{To: green}); err != nil {
			t.Errorf("asking again for the same target: %v", err)
		}
		if err := r.replicas[2].Begin(t.Context(), Request{To: "http://red"}); !errors.Is(err, ErrConflict) {
			t.Errorf("asking for another: %v", err)
		}
		first.await(func(s Status) bool { return s.MayStop })
		r.instances[blue].Stop()
		r.expectOn(green, 1)
		if stats := r.crowd.Stats(); stats.Errors > 0 {
			t.Errorf("the clients saw %+v", stats)
		}
	})
}

func TestAnyReplicaCanAbort(t *testing.T) {
	fleetTest(t, nil, func(t *testing.T, r *rig, first *replica) {
		time.Sleep(2 * time.Second)
		r.must(r.replicas[2].Abort(t.Context()))
		if s := first.await(ended); s.Phase != middleware.SwitchAborted || s.MayStop {
			t.Errorf("status = %+v", s)
		}
		r.expectOn(blue, 0)
	})
}

func TestNoAbortOnceClientsMove(t *testing.T) {
	fleetTest(t, nil, func(t *testing.T, r *rig, first *replica) {
		r.awaitFirstMove()
		if err := first.Abort(t.Context()); !errors.Is(err, ErrConflict) {
			t.Errorf("Abort = %v", err)
		}
		r.expectOn(green, 1)
	})
}

func TestOneReplicasRefusalStopsAll(t *testing.T) {
	fleetTest(t, func(r *rig) { r.replicas[2].blind.Store(true) }, func(t *testing.T, r *rig, first *replica) {
		if s := first.await(ended); !strings.Contains(s.Problem, "does not answer") {
			t.Errorf("status = %+v", s)
		}
		r.expectOn(blue, 0)
	})
}

func TestAllGoBackIfOneLosesTheTarget(t *testing.T) {
	fleetTest(t, nil, func(t *testing.T, r *rig, first *replica) {
		r.awaitFirstMove()
		r.replicas[2].blind.Store(true)
		if s := first.await(ended); s.Phase != middleware.SwitchFailed || s.MayStop {
			t.Errorf("status = %+v", s)
		}
		r.expectOn(blue, disagreement)
	})
}

func TestReplicaThatWasCutOffIsNamedAndFollows(t *testing.T) {
	var lost *replica
	fleetTest(t, func(r *rig) {
		lost = r.replicas[2]
		lost.cutOff.Store(true)
		r.avoid(lost)
	}, func(t *testing.T, r *rig, first *replica) {
		if s := first.await(ended); !s.MayStop || !strings.Contains(s.Summary, lost.id) {
			t.Errorf("status = %+v", s)
		}
		lost.cutOff.Store(false)
		lost.await(func(s Status) bool { return s.Upstream == green })
		r.expectOn(green, 1)
	})
}

func TestReplicasMayComeAndGoWhileClientsMove(t *testing.T) {
	fleetTest(t, nil, func(t *testing.T, r *rig, first *replica) {
		r.awaitFirstMove()
		late := r.join()
		first.stopGate()
		if s := late.await(ended); !s.MayStop {
			t.Errorf("status = %+v", s)
		}
		r.expectOn(green, 1)
	})
}

func TestSwitchEndsWithItsReplicaWhileWarming(t *testing.T) {
	fleetTest(t, nil, func(t *testing.T, r *rig, first *replica) {
		time.Sleep(1500 * time.Millisecond)
		first.stopGate()
		if s := r.replicas[0].await(ended); !strings.Contains(s.Problem, "nothing has changed") {
			t.Errorf("status = %+v", s)
		}
		r.expectOn(blue, 0)
	})
}

func TestNoClientMovesWithoutTheStore(t *testing.T) {
	fleetTest(t, nil, func(t *testing.T, r *rig, first *replica) {
		for _, rep := range r.replicas {
			rep.cutOff.Store(true)
		}
		time.Sleep(storeLimit + 5*time.Second)
		if s := first.Status(); s.Phase != middleware.SwitchFailed || !strings.Contains(s.Problem, "store") {
			t.Errorf("status = %+v", s)
		}
		if err := first.Begin(t.Context(), Request{To: green}); !errors.Is(err, ErrStore) {
			t.Errorf("Begin = %v", err)
		}
		for _, rep := range r.replicas {
			rep.cutOff.Store(false)
		}
		r.expectOn(blue, 0)
	})
}

func TestGateThatStartsWithoutTheStoreFollowsLater(t *testing.T) {
	fleetTest(t, nil, func(t *testing.T, r *rig, first *replica) {
		first.await(ended)
		r.instances[blue].Stop()
		late := r.join(func(rep *replica) { rep.cutOff.Store(true) })
		if got := late.Upstream().String(); got != blue {
			t.Errorf("it starts on %s, want the configured URL", got)
		}
		time.Sleep(5 * time.Second)
		late.cutOff.Store(false)
		r.expectOn(green, 1)
	})
}
