package e2e

import (
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// The order under load is tested in virtual time, in bench/internal/order. These
// tests show that the binary's settings reach it.

func TestPrioritiesDecideWhoIsCreatedFirst(t *testing.T) {
	var (
		mu      sync.Mutex
		created []string
	)
	s := newStack(t, sim.Options{OnRequest: func(r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if table := r.URL.Query().Get("table"); table != "" && !slices.Contains(created, table) {
			created = append(created, table)
		}
	}}, "INITIAL_LIMIT_MIN=1", "INITIAL_LIMIT=1", "TRUSTED_PROXIES=127.0.0.1", "PRIORITY_HEADER=X-Priority",
		"TABLE_PRIORITIES=Audit=low, public.todos = HIGH, archive=low")

	s.electric.Freeze()
	crowd := s.crowd(sim.Subscribers("running"))
	must(t, s.electric.Await(patience(t), func(stats sim.Stats) bool { return stats.Pending == 1 }))
	clients := sim.Subscribers("audit", "notes", "todos", "archive")
	clients[3].Header = http.Header{"X-Priority": {"high"}}
	for i, client := range clients {
		crowd.Add(client)
		s.awaitMetric(i+1, "gatekeeper_waiters", "class=initial")
	}
	s.electric.Thaw()
	s.awaitRecovered(crowd, 5)

	mu.Lock()
	defer mu.Unlock()
	if want := []string{"running", "todos", "archive", "notes", "audit"}; !slices.Equal(created, want) {
		t.Errorf("created %v, want %v", created, want)
	}
}

func TestATableLimitLeavesRoomForOtherTables(t *testing.T) {
	s := newStack(t, sim.Options{SnapshotOf: func(shape sim.Shape) sim.Snapshot {
		if shape.Table == "events" {
			return sim.Snapshot{Time: time.Hour, FirstRow: time.Millisecond}
		}
		return sim.Snapshot{}
	}}, "TABLE_LIMITS=public.Events=2")

	s.crowd(sim.Newcomers(sim.Shapes("events", 20)...))
	s.awaitMetric(18, "gatekeeper_waiters", "class=initial")
	must(t, s.electric.Await(patience(t), func(stats sim.Stats) bool { return stats.Busy == 2 && stats.Pending == 0 }))
	expectStatus(t, "another table", http.StatusOK, s.get(first+"todos"))
	expect(t, "snapshots", s.electric.Stats().Started, 3)
}
