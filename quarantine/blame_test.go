package quarantine_test

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/middleware"
)

func TestUnavailableShapeIsAtFaultWhileOthersSucceed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, advised)
		for i, want := range []int{503, 503, 503, 429} {
			r.want("ann", "unavailable", want)
			r.want("bob", "t"+strconv.Itoa(i), 200)
		}
	})
}

func TestUnavailableShapeIsNotAtFaultWhileNothingSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, advised)
		for i := range 3 {
			r.want("bob", "t"+strconv.Itoa(i), 200)
			r.want("ann", "unavailable", slices.Repeat([]int{503}, 10)...)
			time.Sleep(20 * time.Minute)
		}
		r.wantNothingSpent()
	})
}

func TestRedeploysQuarantineNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, advised, func(_ *middleware.Options, o *sim.Options) { o.LongPoll = 5 * time.Minute })
		clients := r.electric.Seed(slices.Repeat(sim.Tables(100), 2)...)
		for i := range clients {
			clients[i].Header = http.Header{"User": {strconv.Itoa(i % 30)}}
		}
		crowd := sim.NewCrowd(sim.CrowdOptions{URL: "http://gate", Transport: sim.Transport(r.handler)}, clients)
		defer crowd.Close()
		time.Sleep(time.Minute)

		for range 3 {
			crowd.Mark()
			// The second restart comes in mid-herd, and is slow to get ready.
			r.electric.Stop()
			time.Sleep(3 * time.Second)
			r.electric.Start(sim.StorageLost)
			for r.electric.Stats().Pending == 0 {
				time.Sleep(50 * time.Millisecond)
			}
			r.electric.Stop()
			r.electric.SetHealth(sim.Starting)
			r.electric.Start(sim.StorageLost)
			r.electric.SetHealth(sim.Starting)
			time.Sleep(time.Minute)
			r.electric.SetHealth(sim.Active)
			time.Sleep(18 * time.Minute)
			if s := crowd.Stats(); s.Recovered != len(clients) || s.ByStatus[http.StatusTooManyRequests] > 0 {
				t.Errorf("crowd = %+v, want all recovered and no 429", s)
			}
		}
		r.wantNothingSpent()
	})
}

func TestUpstreamThatIsNotReadyCostsNothing(t *testing.T) {
	for _, health := range []sim.Health{sim.Starting, sim.Waiting} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, advised)
			r.want("bob", "before", 200)
			r.electric.SetHealth(health)
			r.want("ann", "todos", slices.Repeat([]int{503}, 10)...)
			r.electric.SetHealth(sim.Active)
			r.want("ann", "todos", 200)
			r.wantNothingSpent()
		})
	}
}

func TestExpiredTokenCostsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, advised, func(_ *middleware.Options, o *sim.Options) { o.Secret = "fresh" })
		var tabs sync.WaitGroup
		for range 40 {
			tabs.Go(func() { r.want("ann", "todos&secret=expired", 401, 401, 401, 401) })
		}
		tabs.Wait()
		for range 40 {
			tabs.Go(func() { r.want("ann", "todos&secret=fresh", 200) })
		}
		tabs.Wait()
		r.wantNothingSpent()
	})
}

func TestUpstreamsOwnAdmissionRefusalCostsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, advised, func(_ *middleware.Options, o *sim.Options) { o.InitialLimit = 1 })
		r.herd(200)
		if r.electric.Stats().Refused == 0 {
			t.Error("the upstream refused nothing")
		}
		r.wantNothingSpent()
	})
}

// With a fixed limit far above the pool, snapshots fail for having queued.
func TestOverloadedUpstreamCostsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, advised, func(g *middleware.Options, o *sim.Options) {
			g.Limits = admission.DefaultLimits()
			g.Limits.InitialMin = g.Limits.Initial
			o.SnapshotOf, o.Snapshot = nil, sim.Snapshot{Time: 2 * time.Second}
		})
		r.herd(1000)
		if r.electric.Stats().Failed == 0 {
			t.Error("no snapshot failed")
		}
		r.wantNothingSpent()
	})
}

func TestWaitThatIsRefusedOrCanceledCostsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, advised)
		r.gate.Pause()
		r.want("ann", "broken", 503, 503, 503)
		for range 3 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			r.send(ctx, "ann", "broken")
			cancel()
		}
		r.wantNothingSpent()
	})
}

// herd has n clients each ask for a shape of its own, until it is not told 503.
func (r *rig) herd(n int) {
	var clients sync.WaitGroup
	for _, table := range sim.Tables(n) {
		clients.Go(func() {
			for r.get(table, table) == http.StatusServiceUnavailable {
				time.Sleep(time.Second)
			}
		})
	}
	clients.Wait()
}
