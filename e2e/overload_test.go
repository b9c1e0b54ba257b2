package e2e

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

func TestRetriesDoNotComeInWaves(t *testing.T) {
	const pool, snapshot = 16, 500 * time.Millisecond
	const perSecond = int(pool * time.Second / snapshot)

	// refuse builds a backlog of so many seconds of work, and returns how many
	// clients were told to stay away for each number of seconds.
	refuse := func(t *testing.T, seconds int) map[int]int {
		s := newStack(t, sim.Options{Snapshot: sim.Snapshot{Time: snapshot}}, "MAX_WAIT=0s")
		create := func(prefix string, n int) func() []answer {
			return s.rush(n, func(i int) answer { return s.get(first + prefix + strconv.Itoa(i)) })
		}
		expectStatus(t, "the creations that show the rate", http.StatusOK, create("measured", pool)()...)
		s.awaitMetric(0, "gatekeeper_permits_in_use")
		s.electric.Freeze()
		defer s.electric.Thaw()
		create("running", pool)
		s.awaitMetric(pool, "gatekeeper_permits_in_use", "class=initial")

		refusals := create("backlog", seconds*perSecond)()
		expectStatus(t, "the backlog", http.StatusServiceUnavailable, refusals...)
		told := make(map[int]int)
		for _, a := range refusals {
			wait, err := strconv.Atoi(a.header.Get("Retry-After"))
			must(t, err)
			told[wait]++
		}
		return told
	}

	t.Run("a backlog of 1 s", func(t *testing.T) {
		t.Parallel()
		waits := slices.Sorted(maps.Keys(refuse(t, 1)))
		expectWithin(t, "the shortest Retry-After", waits[0], 1, 2)
		expectWithin(t, "the longest Retry-After", slices.Max(waits), 2, 6)
	})
	t.Run("a backlog of 20 s", func(t *testing.T) {
		t.Parallel()
		told := refuse(t, 20)
		expectWithin(t, "the longest Retry-After", slices.Max(slices.Collect(maps.Keys(told))), 15, 30)
		for wait, clients := range told {
			expectWithin(t, fmt.Sprint("clients told ", wait), clients, 1, 20*perSecond*12/100)
		}
	})
}

// Half the clients wait until they are refused, and half lose patience first.
func TestAFrozenDatabaseCostsNoMoreForBeingRetried(t *testing.T) {
	const shapes, rounds, limit = 200, 10, 16
	s := newStack(t, sim.Options{}, "MAX_WAIT=100ms")
	tables := sim.Tables(limit + shapes)
	s.electric.Freeze()
	defer s.electric.Thaw()
	leaders := s.rush(limit, func(i int) answer { return s.get(stale + tables[i]) })
	must(t, s.electric.Await(patience(t), func(stats sim.Stats) bool { return stats.Pending == limit }))
	goroutines := s.metric("go_goroutines")

	for range rounds {
		s.rush(len(tables), func(i int) answer {
			if i%2 == 0 { // at another offset, it shares no leader's poll
				return s.get(stale + tables[i] + "&offset=9_0")
			}
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			defer cancel()
			return s.send(ctx, http.MethodGet, stale+tables[i], "")
		})()
		if got := s.electric.Stats().Requests; got != limit {
			t.Fatalf("upstream requests: got %d, want %d", got, limit)
		}
	}
	expectWithin(t, "refusals", s.metric("gatekeeper_refused_total"), rounds*len(tables)/2, rounds*len(tables))
	s.awaitMetric(0, "gatekeeper_waiters")
	s.awaitMetric(0, "gatekeeper_collapse_followers")
	s.client.CloseIdleConnections()
	gatetest.Eventually(t, func() error {
		if now := s.metric("go_goroutines"); now > goroutines {
			return fmt.Errorf("the gate has %d goroutines, and had %d before the retries", now, goroutines)
		}
		return nil
	})

	s.electric.Thaw()
	expectStatus(t, "the leaders", http.StatusConflict, leaders()...)
}

func TestSubsetPostsSurviveConnectionsThatCloseUnannounced(t *testing.T) {
	const workers, each = 20, 500
	s := newStack(t, sim.Options{})
	shape := s.electric.Seed("todos")[0]
	answers := s.rush(workers, func(int) (a answer) {
		for i := range each {
			if a = s.send(t.Context(), http.MethodPost, resume(shape), fmt.Sprintf(`{"where":"id = %d"}`, i)); a.status != http.StatusOK {
				break
			}
		}
		return a
	})()
	expectStatus(t, "workers", http.StatusOK, answers...)
	expect(t, "subset queries", s.electric.Stats().Subsets, workers*each)
	expect(t, "subset permits", s.metric("gatekeeper_admitted_total", "class=subset"), workers*each)
	expect(t, "epoch", s.status().Epoch, 0)
}
