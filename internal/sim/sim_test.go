package sim_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestUngatedHerdOverrunsThePool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const shapes = 1600
		e := sim.New(sim.Options{Snapshot: sim.Snapshot{Time: 250 * time.Millisecond}})
		defer e.Stop()
		crowd := sim.NewCrowd(sim.CrowdOptions{URL: "http://sim", Transport: sim.Transport(e)}, e.Seed(sim.Tables(shapes)...))
		defer crowd.Close()
		synctest.Wait()

		e.Stop()
		time.Sleep(time.Second)
		e.Start(sim.StorageLost)
		time.Sleep(2 * time.Minute)

		got, clients := e.Stats(), crowd.Stats()
		if got.Failed < 500 || got.Done != shapes || got.Started != got.Done+got.Failed || got.Pending != 0 {
			t.Errorf("got %+v, want hundreds failed, and then all %d done", got, shapes)
		}
		if clients.Recovered != shapes || clients.Fatal != 0 || clients.ByStatus[503] < got.Failed {
			t.Errorf("got %+v, want all recovered, after a 503 for each failure", clients)
		}
		t.Log(got, clients, crowd.Recoveries()[shapes-1])
	})
}

func TestCrowdRecoversOverSockets(t *testing.T) {
	const shapes = 20
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	e := sim.New(sim.Options{})
	server, err := sim.Listen(e)
	must(t, err)
	defer server.Close()
	crowd := sim.NewCrowd(sim.CrowdOptions{URL: server.URL}, sim.Subscribers(sim.Tables(shapes)...))
	defer crowd.Close()
	must(t, e.Await(ctx, func(s sim.Stats) bool { return s.Parked == shapes }))

	crowd.Mark()
	must(t, server.Restart(0, sim.StorageLost))
	must(t, crowd.Await(ctx, func(s sim.CrowdStats) bool { return s.Recovered == shapes }))
	if got := e.Stats().Done; got != 2*shapes {
		t.Errorf("got %d snapshots, want %d", got, 2*shapes)
	}
}
