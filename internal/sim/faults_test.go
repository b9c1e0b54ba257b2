package sim_test

import (
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

func TestPoolShedsOnlyALastingBacklog(t *testing.T) {
	// One connection serves one a second. At 15 s, waits have been over 5 s for 10 s.
	for queued, failed := range map[int]int{14: 0, 40: 25} {
		opts := taking(time.Second)
		opts.Pool = 1
		inBubble(t, opts, func(t *testing.T, e *sim.Electric) {
			for _, table := range sim.Tables(queued) {
				get(e, "offset=0_0&handle=stale&table="+table)
			}
			time.Sleep(time.Minute)
			equal(t, "stats", e.Stats(), sim.Stats{
				Requests: queued, Started: queued, Unawaited: queued, PeakPending: queued,
				Failed: failed, Done: queued - failed, Shapes: queued - failed,
			})
		})
	}
}

func TestFrozenDatabaseHoldsQueriesForThirtySeconds(t *testing.T) {
	inBubble(t, taking(time.Second), func(t *testing.T, e *sim.Electric) {
		e.Freeze()
		expect(t, get(e, "table=a&offset=-1"), 503, 30*time.Second)
		time.Sleep(time.Second) // for the failed shape to go
		time.AfterFunc(5*time.Second, e.Thaw)
		expect(t, get(e, "table=a&offset=-1"), 200, 5*time.Second)
	})
}

func TestRestartKeepsOnlyWhatStorageHas(t *testing.T) {
	for storage, shapes := range map[sim.Storage]int{sim.StorageKept: 1, sim.StorageLost: 0} {
		inBubble(t, taking(time.Second), func(t *testing.T, e *sim.Electric) {
			poll, unfinished := begin(e, pollOf(e.Seed("a")[0])), begin(e, "table=b&offset=-1")
			e.Stop()
			for _, got := range []answer{<-poll, <-unfinished, get(e, "table=c&offset=-1")} {
				equal(t, "error", got.err, io.ErrUnexpectedEOF)
			}
			e.Start(storage)
			equal(t, "stats", e.Stats(), sim.Stats{Requests: 2, Started: 1, PeakPending: 1, Shapes: shapes})
		})
	}
}

func TestHealthDecidesWhatIsServed(t *testing.T) {
	inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
		e.Seed("a")
		e.SetHealth(sim.Waiting)
		health := send(t.Context(), e, http.MethodGet, "/v1/health", "")
		expect(t, health, 202, 0)
		equal(t, "body", health.body, `{"status":"waiting"}`)
		expect(t, get(e, "table=a&offset=-1"), 200, 0)
		expect(t, get(e, "table=b&offset=-1"), 503, 5*time.Second)

		e.SetHealth(sim.Starting)
		time.AfterFunc(time.Second, func() { e.SetHealth(sim.Active) })
		expect(t, get(e, "table=a&offset=-1"), 200, time.Second)
	})
}

func TestCutEndsOneBodyEarly(t *testing.T) {
	inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
		e.Cut("a")
		got := get(e, "table=a&offset=-1")
		equal(t, "status", got.status, 200)
		equal(t, "error", got.err, io.ErrUnexpectedEOF)
		expect(t, get(e, "table=a&offset=-1"), 200, 0)
	})
}

func TestBalancerAnswersForItsBackend(t *testing.T) {
	inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
		front, clients := sim.NewBalancer(e), e.Seed("a", "b")
		replica := e.Replica()
		defer replica.Stop()
		replica.Drop("b")

		poll := begin(front, pollOf(clients[0]))
		e.Stop()
		expect(t, <-poll, 502, 0)
		expect(t, get(front, pollOf(clients[0])), 503, 0)
		front.Switch(replica)
		expect(t, get(front, pollOf(clients[0])), 200, 20*time.Second)
		expect(t, get(front, pollOf(clients[1])), 409, 0)
	})
}
