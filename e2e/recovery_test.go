package e2e

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// An amnesia makes an Electric lose shapes without a word to the polls that are
// parked on them, as when new requests go to another instance.
type amnesia struct {
	electric *sim.Electric
	doomed   sync.Map // of tables
}

func (a *amnesia) lose(tables []string) {
	for _, table := range tables {
		a.doomed.Store(table, true)
	}
}

func (a *amnesia) onRequest(r *http.Request) {
	table := r.URL.Query().Get("table")
	if _, doomed := a.doomed.LoadAndDelete(table); doomed {
		a.electric.Drop(table)
	}
}

// Each loss comes right after a cold start, when the probes of all the shapes
// have just been answered quickly and must not have raised the limit.
func TestLostShapesAreCreatedAgainAtTheGatesPace(t *testing.T) {
	const shapes, limit = 400, 20
	ways := map[string]func(s *stack, silently *amnesia, lost []string){
		"a restart": func(s *stack, _ *amnesia, lost []string) {
			s.server.Close()
			s.electric.Drop(lost...)
			time.Sleep(200 * time.Millisecond)
			must(s.t, s.server.Start(sim.StorageKept))
		},
		"a load balancer switches": func(s *stack, silently *amnesia, lost []string) {
			silently.lose(lost)
			s.electric.Change(lost...) // brings their polls back, to the new instance
		},
		"connections close and the port stays open": func(s *stack, silently *amnesia, lost []string) {
			silently.lose(lost)
			s.server.CloseConnections()
		},
		"a migration": func(s *stack, _ *amnesia, lost []string) { s.electric.Drop(lost...) },
	}
	for way, lose := range ways {
		for _, oneIn := range []int{1, 10} {
			t.Run(fmt.Sprintf("%s/one shape in %d", way, oneIn), func(t *testing.T) {
				t.Parallel()
				silently := new(amnesia)
				s := newStack(t, sim.Options{
					Snapshot: sim.Snapshot{Time: 50 * time.Millisecond}, OnRequest: silently.onRequest,
				}, fmt.Sprint("INITIAL_LIMIT=", limit), fmt.Sprint("INITIAL_LIMIT_MIN=", limit))
				silently.electric = s.electric
				tables := sim.Tables(shapes)
				crowd := s.liveCrowd(tables)

				var lost []string
				for i := 0; i < shapes; i += oneIn {
					lost = append(lost, tables[i])
				}
				lose(s, silently, lost)
				s.awaitRecovered(crowd, len(lost))
				s.awaitParked(shapes)

				stats := s.electric.Stats()
				expectWithin(t, "snapshots pending at once", stats.PeakPending, 1, 2*limit-1)
				expect(t, "snapshots started", stats.Started, len(lost))
				expect(t, "snapshots failed", stats.Failed, 0)
				expect(t, "errors seen by clients", crowd.Stats().Errors, 0)
			})
		}
	}
}

// The old instance answers all its polls at once.
func TestASwitchUnderABurstOfChangesStartsOneEpoch(t *testing.T) {
	tables, silently := sim.Tables(400), new(amnesia)
	s := newStack(t, sim.Options{Snapshot: sim.Snapshot{Time: 50 * time.Millisecond}, OnRequest: silently.onRequest},
		"INITIAL_LIMIT=20", "INITIAL_LIMIT_MIN=20")
	silently.electric = s.electric
	crowd := s.liveCrowd(tables)
	time.Sleep(2 * time.Second) // a quiet spell, after which the burst is sudden

	silently.lose(tables)
	s.electric.Change(tables...)
	s.awaitRecovered(crowd, len(tables))

	stats := s.electric.Stats()
	expectWithin(t, "creations outside the limit", stats.Unawaited, 0, 100)
	expect(t, "epoch", s.status().Epoch, 1)
	expect(t, "snapshots failed", stats.Failed, 0)
	expect(t, "errors seen by clients", crowd.Stats().Errors, 0)
}

func TestARedeployOnDefaultSettingsFailsNoSnapshot(t *testing.T) {
	const shapes = 1600
	s := newStack(t, sim.Options{Snapshot: sim.Snapshot{Time: 25 * time.Millisecond}})
	crowd := s.liveCrowd(sim.Tables(shapes))
	must(t, s.server.Restart(time.Second, sim.StorageLost))
	s.awaitRecovered(crowd, shapes)

	stats := s.electric.Stats()
	expectWithin(t, "snapshots pending at once", stats.PeakPending, 1, 300)
	expect(t, "snapshots started", stats.Started, shapes)
	expect(t, "snapshots failed", stats.Failed, 0)
	expect(t, "requests refused by Electric", stats.Refused, 0)
	expect(t, "errors seen by clients", crowd.Stats().Errors, 0)
}

func TestClientsSeeNothingOfAnOutageThatKeepsStorage(t *testing.T) {
	const clients = 2000
	rideOut := func(s *stack, stop, start func()) {
		crowd := s.liveCrowd(sim.Tables(clients))
		stop()
		s.awaitMetric(clients, "gatekeeper_waiters")
		time.Sleep(time.Second) // many failed health checks
		expect(s.t, "the upstream's state", s.status().Upstream, "down")
		start()
		s.awaitMetric(1, "gatekeeper_upstream_state", "state=up") // it is read-only while it starts
		s.awaitParked(clients)

		stats := crowd.Stats()
		expect(s.t, "errors seen by clients", stats.Errors, 0)
		expect(s.t, "requests that clients sent again", stats.Requests, 0)
		expect(s.t, "snapshots", s.electric.Stats().Started, 0)
		expect(s.t, "the upstream's state", s.status().Upstream, "up")
	}
	// No poll may end by itself, which would count as a request.
	opts := sim.Options{LongPoll: time.Minute}
	t.Run("refused connections", func(t *testing.T) {
		s := newStack(t, opts)
		rideOut(s, s.server.Close, func() { must(t, s.server.Start(sim.StorageKept)) })
	})
	t.Run("a load balancer's 502 and 503", func(t *testing.T) {
		s := newBalancedStack(t, opts)
		rideOut(s, s.electric.Stop, func() { s.electric.Start(sim.StorageKept) })
	})
}

// Each round answers every poll, and then one shape is rotated, or is found to
// have expired. Over the rounds every connection passes its 50th request.
func TestAHealthyUpstreamStartsNoEpoch(t *testing.T) {
	const clients, rounds = 100, 60
	s := newStack(t, sim.Options{})
	tables := sim.Tables(clients + rounds)
	live, idle := tables[:clients], s.electric.Seed(tables[clients:]...)
	for _, c := range idle {
		expectStatus(t, "a read before the shape expires", http.StatusOK, s.get(resume(c)))
	}
	crowd := s.liveCrowd(live)
	expect(t, "shapes expired", s.electric.Expire(0), len(idle))

	for round := range rounds {
		crowd.Mark()
		s.electric.Change(live...)
		must(t, crowd.Await(patience(t), func(stats sim.CrowdStats) bool { return stats.Updates == clients }))
		s.awaitParked(clients)
		if round%2 == 0 {
			expectStatus(t, "a read of an expired shape", http.StatusConflict, s.get(resume(idle[round])))
		} else {
			s.electric.Rotate(live[round])
			s.awaitRecovered(crowd, 1)
			s.awaitParked(clients)
		}
		expect(t, "errors seen by clients", crowd.Stats().Errors, 0)
	}
	expect(t, "epoch", s.status().Epoch, 0)
	if open, accepted := s.server.Connections(); open == accepted {
		t.Error("no connection was closed, so the test shows less than it should")
	}
}

// With the database frozen, a read that had to queue would never be answered.
func TestACutResponseInMidHerdDelaysNoOtherRead(t *testing.T) {
	const ready, herd = 50, 100
	s := newStack(t, sim.Options{}, "CACHE_SIZE=0")
	tables := sim.Tables(ready + herd)
	read := func() []answer { return s.rush(ready, func(i int) answer { return s.get(first + tables[i]) })() }
	expectStatus(t, "reads before the herd", http.StatusOK, append(read(), s.get(first+"victim"))...)

	s.electric.Freeze()
	creations := s.rush(herd, func(i int) answer { return s.get(first + tables[ready+i]) })
	s.awaitMetric(herd-s.metric("gatekeeper_adaptive_limit"), "gatekeeper_waiters", "class=initial")
	s.electric.Cut("victim")
	if a := s.get(first + "victim"); a.err == nil {
		t.Errorf("a cut body came as a whole one: %d %q", a.status, a.body)
	}
	expectStatus(t, "reads after the cut", http.StatusOK, read()...)
	expect(t, "epoch", s.status().Epoch, 0)

	s.electric.Thaw()
	expectStatus(t, "the herd", http.StatusOK, creations()...)
}
