package e2e

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

// fleetHerd is 10 s of work for Electric's pool, which outlasts a lease.
const fleetHerd = 640

// midHerd has two of three gates take a redeploy, and returns once it is under way.
func (s *fleetStack) midHerd(gates []*gatetest.Gate) *sim.Crowd {
	crowd := s.redeploy(fleetHerd, gates, newFleetBalancer(true, gates[:2]...))
	s.awaitElectric(func(stats sim.Stats) bool { return stats.Done >= 48 })
	return crowd
}

func TestFleetSharesOneLimit(t *testing.T) {
	t.Parallel()
	s := newFleetStack(t)
	gates := s.three(s.postgres.Addr())
	crowd := s.redeploy(fleetHerd/2, gates, newFleetBalancer(false, gates[:2]...))
	s.awaitShare(1, gates[2])
	t.Log("most pending:", s.awaitRecovery(crowd, fleetTotal))
	s.awaitShare(8, gates...)
	// A gate that has no clients can only learn of the loss from the fleet.
	s.awaitStatus(gates[2], func(status fleetStatus) bool { return status.EpochCause == "fleet" })

	status := exec.CommandContext(patience(t), gatetest.Binary(t), "status", "--addr", gates[0].AdminURL)
	status.Env = gatetest.Environ()
	out, err := status.CombinedOutput()
	must(t, err)
	for _, gate := range gates {
		if id := gate.Records("fleet joined")[0].Text("replica"); !strings.Contains(string(out), id) {
			t.Errorf("the status does not list %s:\n%s", id, out)
		}
	}
}

func TestFleetStartsNoEpochForARestartThatLostNothing(t *testing.T) {
	t.Parallel()
	s := newFleetStack(t)
	gates := s.three(s.postgres.Addr())
	const shapes = 100
	s.restart(sim.StorageKept, shapes, gates, newFleetBalancer(false, gates...))
	s.awaitElectric(func(stats sim.Stats) bool { return stats.Parked == shapes })
	for _, gate := range gates {
		status, err := gate.Status(t.Context())
		if err != nil || status.Epoch != 0 {
			t.Errorf("got %+v, %v, want no epoch", status, err)
		}
	}
}

func TestFleetSharesATableLimitThatIsSetLive(t *testing.T) {
	t.Parallel()
	s := newFleetStack(t)
	gates := s.three(s.postgres.Addr())
	// The snapshots go on long after their first row, when the permit is back.
	s.electric.SetSnapshots(func(sim.Shape) sim.Snapshot { return sim.Snapshot{Time: fleetSnapshot, FirstRow: time.Millisecond} })
	_, err := gates[0].Admin(t.Context(), http.MethodPatch, "/api/limits", `{"table_limits":{"Events":4}}`)
	must(t, err)
	for _, gate := range gates {
		s.awaitStatus(gate, fleetStatus.sharesEvents)
	}

	balancer := newFleetBalancer(false, gates...)
	t.Cleanup(balancer.CloseIdleConnections)
	crowd := sim.NewCrowd(sim.CrowdOptions{URL: "http://fleet", Transport: balancer}, sim.Newcomers(sim.Shapes("events", 40)...))
	t.Cleanup(crowd.Close)
	s.awaitRecovery(crowd, 4)
}

func TestFleetSurvivesAKilledReplica(t *testing.T) {
	t.Parallel()
	s := newFleetStack(t)
	gates := s.three(s.postgres.Addr())
	crowd := s.midHerd(gates)
	gates[0].Kill()
	s.awaitStatus(gates[1], fleetStatus.hasLost)
	t.Log("most pending:", s.awaitRecovery(crowd, fleetTotal))
	s.awaitShare(12, gates[1:]...)
}

func TestFleetSurvivesADatabaseRestart(t *testing.T) {
	t.Parallel()
	s := newFleetStack(t)
	gates := s.three(s.postgres.Addr())
	crowd := s.midHerd(gates)
	s.postgres.Stop()
	s.awaitConnected(0, gates...)
	s.awaitShare(8, gates...) // the idle gate rises to it when its lease is over
	s.postgres.Start()
	s.awaitConnected(1, gates...)
	t.Log("most pending:", s.awaitRecovery(crowd, fleetTotal))
	_, err := gates[0].Await(t.Context(), "fleet has no database; serving on a conservative share")
	must(t, err)
}

func TestFleetSurvivesAPartition(t *testing.T) {
	t.Parallel()
	s := newFleetStack(t)
	relay := newFleetRelay(t, s.postgres.Addr())
	gates := s.three(relay.addr)
	crowd := s.midHerd(gates)
	heal := relay.cut(t)
	s.awaitConnected(0, gates[0])
	s.awaitStatus(gates[1], fleetStatus.hasLost)
	s.awaitShare(8, gates[0])
	t.Log("most pending:", s.awaitRecovery(crowd, fleetTotal+fleetTotal/3))
	heal()
	s.awaitConnected(1, gates[0])
	s.awaitShare(8, gates...)
}

func TestFleetStartsWithoutItsDatabaseAndKeepsLiveLimits(t *testing.T) {
	t.Parallel()
	s := newFleetStack(t)
	s.postgres.Stop()
	first := s.join(s.postgres.Addr())
	s.awaitConnected(0, first)
	expectStatus(t, "without a database", http.StatusOK, newUser(t, first.URL, "").get("table=todos&offset=-1"))

	s.postgres.Start()
	second := s.join(s.postgres.Addr())
	s.awaitShare(12, first, second)
	_, err := first.Admin(t.Context(), http.MethodPatch, "/api/limits", `{"initial":50}`)
	must(t, err)
	s.awaitShare(25, first, second)

	// Had it not handed its share back, it would be listed as lost.
	must(t, first.Stop(t.Context()))
	s.awaitShare(50, second)
	s.awaitStatus(second, func(status fleetStatus) bool { return len(status.Fleet.Replicas) == 1 })
	must(t, second.Stop(t.Context()))
	s.awaitShare(50, s.join(s.postgres.Addr()))
}

func TestFleetMakesNoQueryForARequest(t *testing.T) {
	t.Parallel()
	s := newFleetStack(t)
	relay := newFleetRelay(t, s.postgres.Addr())
	gate := s.join(relay.addr)
	s.awaitShare(fleetTotal, gate)
	u := newUser(t, gate.URL, "")
	tables := sim.Tables(300)
	s.electric.Seed(tables...)

	began, before := time.Now(), relay.sent.Load()
	for _, table := range tables {
		expectStatus(t, "creation", http.StatusOK, u.get("offset=-1&table="+table))
		expectStatus(t, "read", http.StatusOK, u.get("offset=-1&table="+table))
	}
	// Four rounds a second, of at most three statements, and a ping.
	expectWithin(t, "packets to the database", int(relay.sent.Load()-before), 0, int(16*(time.Since(began).Seconds()+1)))
}

func TestFleetRefusesSQLite(t *testing.T) {
	t.Parallel()
	cmd := exec.CommandContext(patience(t), gatetest.Binary(t))
	cmd.Env = gatetest.Environ("UPSTREAM_URL="+newStack(t, sim.Options{}).server.URL,
		"FLEET=test", "STATE_URL=sqlite:"+filepath.Join(t.TempDir(), "gate.db"))
	if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), "FLEET needs a postgres://") {
		t.Errorf("got error %v and output %q, want a refusal that names FLEET", err, out)
	}
}
