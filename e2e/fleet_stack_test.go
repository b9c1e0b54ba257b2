package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/fleet"
	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
	"github.com/gatekeeper/gatekeeper/internal/testkit/pgtest"
)

const (
	fleetTotal    = 24
	fleetSnapshot = 250 * time.Millisecond
)

// A fleetStack is gates that share a PostgreSQL, in front of one simulated Electric.
type fleetStack struct {
	tb       testing.TB
	postgres *pgtest.Server
	electric *sim.Electric
	server   *sim.Server
}

func newFleetStack(tb testing.TB) *fleetStack {
	s := &fleetStack{tb: tb, postgres: pgtest.New(tb), electric: sim.New(sim.Options{Snapshot: sim.Snapshot{Time: fleetSnapshot}})}
	var err error
	s.server, err = sim.Listen(s.electric)
	s.must(err)
	tb.Cleanup(s.server.Close)
	return s
}

func (s *fleetStack) must(err error) {
	s.tb.Helper()
	if err != nil {
		s.tb.Fatal(err)
	}
}

// join starts a gate that finds the database at addr.
func (s *fleetStack) join(addr string) *gatetest.Gate {
	return gatetest.New(s.tb, "UPSTREAM_URL="+s.server.URL, "FLEET=test", fmt.Sprint("INITIAL_LIMIT=", fleetTotal),
		"STATE_URL="+strings.Replace(s.postgres.URL(), s.postgres.Addr(), addr, 1))
}

// three starts a fleet whose first gate finds the database at addr.
func (s *fleetStack) three(addr string) []*gatetest.Gate {
	gates := []*gatetest.Gate{s.join(addr), s.join(s.postgres.Addr()), s.join(s.postgres.Addr())}
	s.awaitShare(fleetTotal/3, gates...)
	return gates
}

// redeploy is a restart in which Electric loses every shape.
func (s *fleetStack) redeploy(shapes int, gates []*gatetest.Gate, balancer *fleetBalancer) *sim.Crowd {
	return s.restart(sim.StorageLost, shapes, gates, balancer)
}

// restart parks a client for each of so many shapes, and restarts Electric. The
// crowd's clock starts when Electric is back.
func (s *fleetStack) restart(storage sim.Storage, shapes int, gates []*gatetest.Gate, balancer *fleetBalancer) *sim.Crowd {
	crowd := sim.NewCrowd(sim.CrowdOptions{URL: "http://fleet", Transport: balancer}, s.electric.Seed(sim.Tables(shapes)...))
	s.tb.Cleanup(balancer.CloseIdleConnections)
	s.tb.Cleanup(crowd.Close)
	s.awaitElectric(func(stats sim.Stats) bool { return stats.Parked == shapes })

	s.server.Close()
	for _, gate := range gates {
		s.awaitStatus(gate, func(status fleetStatus) bool { return status.Upstream == "down" })
	}
	s.electric.ResetStats()
	crowd.Mark()
	s.must(s.server.Start(storage))
	return crowd
}

// awaitRecovery returns the most snapshots that were pending at once.
func (s *fleetStack) awaitRecovery(crowd *sim.Crowd, bound int) int {
	s.tb.Helper()
	ctx, cancel := context.WithTimeout(s.tb.Context(), 2*gatetest.Patience)
	defer cancel()
	s.must(crowd.Await(ctx, func(stats sim.CrowdStats) bool { return stats.Recovered+stats.Fatal == stats.Clients }))
	s.must(crowd.Stats().LastFatal)
	stats := s.electric.Stats()
	if stats.PeakPending > bound || stats.Failed > 0 {
		s.tb.Errorf("%d snapshots were pending at once and %d failed, want at most %d and none", stats.PeakPending, stats.Failed, bound)
	}
	return stats.PeakPending
}

func (s *fleetStack) awaitElectric(done func(sim.Stats) bool) {
	s.tb.Helper()
	ctx, cancel := context.WithTimeout(s.tb.Context(), gatetest.Patience)
	defer cancel()
	s.must(s.electric.Await(ctx, done))
}

func (s *fleetStack) awaitMetric(want float64, gates []*gatetest.Gate, name string, labels ...string) {
	s.tb.Helper()
	for _, gate := range gates {
		gatetest.Eventually(s.tb, func() error {
			metrics, err := gate.Metrics(s.tb.Context())
			if err == nil && metrics.Sum(name, labels...) != want {
				err = fmt.Errorf("%s%q = %v, want %v", name, labels, metrics.Sum(name, labels...), want)
			}
			return err
		})
	}
}

func (s *fleetStack) awaitShare(want float64, gates ...*gatetest.Gate) {
	s.tb.Helper()
	s.awaitMetric(want, gates, "gatekeeper_permit_limit", "class=initial")
}

func (s *fleetStack) awaitConnected(want float64, gates ...*gatetest.Gate) {
	s.tb.Helper()
	s.awaitMetric(want, gates, "gatekeeper_fleet_connected")
}

// fleetStatus is a part of /api/status.
type fleetStatus struct {
	gatetest.Status
	Fleet fleet.Status
}

func (s fleetStatus) hasLost() bool {
	return slices.ContainsFunc(s.Fleet.Replicas, func(r fleet.Replica) bool { return r.Lost })
}

func (s fleetStatus) sharesEvents() bool {
	return !slices.ContainsFunc(s.Fleet.Replicas, func(r fleet.Replica) bool { return r.Tables["public.events"].Total == 0 })
}

func (s *fleetStack) awaitStatus(gate *gatetest.Gate, done func(fleetStatus) bool) {
	s.tb.Helper()
	gatetest.Eventually(s.tb, func() error {
		var status fleetStatus
		body, err := gate.Admin(s.tb.Context(), http.MethodGet, "/api/status", "")
		if err == nil {
			err = json.Unmarshal(body, &status)
		}
		if err == nil && !done(status) {
			err = fmt.Errorf("the status is still %+v", status)
		}
		return err
	})
}

// A fleetBalancer is a buffering load balancer over the gates that still run.
type fleetBalancer struct {
	http.Transport
	gates []*gatetest.Gate
	// byShape sends each shape to one gate. Otherwise each request goes to any.
	byShape bool
}

func newFleetBalancer(byShape bool, gates ...*gatetest.Gate) *fleetBalancer {
	return &fleetBalancer{Transport: http.Transport{MaxIdleConnsPerHost: math.MaxInt}, gates: gates, byShape: byShape}
}

func (b *fleetBalancer) RoundTrip(r *http.Request) (*http.Response, error) {
	running := slices.DeleteFunc(slices.Clone(b.gates), func(gate *gatetest.Gate) bool {
		select {
		case <-gate.Exited():
			return true
		default:
			return false
		}
	})
	pick := rand.Uint32()
	if b.byShape {
		pick = crc32.ChecksumIEEE([]byte(r.URL.Query().Get("table")))
	}
	r = r.Clone(r.Context())
	r.URL.Host = strings.TrimPrefix(running[pick%uint32(len(running))].URL, "http://")
	resp, err := b.Transport.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, err
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return resp, nil
}
