package sim_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

func TestAClientHasTheSameRowsFromEitherInstance(t *testing.T) {
	inBubble(t, taking(time.Second), func(t *testing.T, e *sim.Electric) {
		shapes, front, next := sim.Shapes("a", 2), sim.NewBalancer(e), e.Sibling()
		defer next.Stop()
		crowd := crowdOf(t, front, e.SeedShapes(shapes...))
		synctest.Wait()
		front.Switch(next)
		e.Change("a")
		synctest.Wait()
		e.Write(shapes[0]) // while the new instance takes its snapshots
		time.Sleep(time.Minute)

		for i, c := range crowd.Clients() {
			if want := next.Rows(c.Shape); !slices.Equal(c.Rows, want) || len(want) != 3-i {
				t.Errorf("client %d: got %v, want %v, which are %d", i, c.Rows, want, 3-i)
			}
			equal(t, "refetches", c.Refetches, 1)
			equal(t, "time to sync", c.Took, time.Second)
			equal(t, "last write", c.Latest, e.Database().Writes(c.Shape))
		}
		if got, want := crowd.Lags(), []time.Duration{0, 0, time.Second}; !slices.Equal(got, want) {
			t.Errorf("lags: got %v, want %v", got, want)
		}
		equal(t, "downloads", next.Stats().Downloads, 2)
	})
}

func TestASuccessorIsReadOnlyUntilItTakesOver(t *testing.T) {
	inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
		client := e.Seed("a")[0]
		e.SeedShapes(sim.Subqueries("a", 1)...)
		next := e.Successor(2 * time.Second)
		defer next.Stop()
		expect(t, get(next, "table=b&offset=-1"), 503, 5*time.Second)
		poll := begin(next, pollOf(client))
		e.Change("a")
		expect(t, <-poll, 200, 20*time.Second)

		poll = begin(next, pollOf(e.Seed("a")[0]))
		e.Stop()
		e.Change("a")
		got := <-poll
		expect(t, got, 200, 2*time.Second)
		equal(t, "handle", got.handle(), client.Handle)
		equal(t, "shapes left", next.Stats().Shapes, 1)
		expect(t, get(next, "table=b&offset=-1"), 200, 0)
	})
}

func TestShapesAreLostAndBrokenByKind(t *testing.T) {
	inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
		e.SeedShapes(slices.Concat(sim.Shapes("a", 3), sim.Subqueries("a", 2))...)
		e.Stop()
		e.Start(sim.StorageKept)
		time.Sleep(time.Second)
		equal(t, "shapes left", e.Stats().Shapes, 3)
		e.SetSnapshots(func(s sim.Shape) sim.Snapshot { return sim.Snapshot{Hang: s.Table == "stuck"} })
		expect(t, get(e, "table=stuck&offset=-1"), 503, 30*time.Second)
		expect(t, get(e, "table=b&offset=-1"), 200, 0)
	})
}

func TestABalancerKeepsClientsByTheirCookies(t *testing.T) {
	inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
		other := e.Sibling()
		defer other.Stop()
		front := sim.NewBalancer(e, other)
		crowd := crowdOf(t, front, slices.Repeat(sim.Subscribers("a"), 6))
		time.Sleep(time.Minute + time.Second)
		equal(t, "refetches", crowd.Stats().Refetches, 0)
		equal(t, "parked on one", other.Stats().Parked, 3)

		front.Fail(http.StatusNotFound)
		expect(t, send(t.Context(), front, http.MethodGet, "/v1/health", ""), 404, 0)
	})
}

func TestAnExpiredHandleIsRetriedThenHealedThenFatal(t *testing.T) {
	// Each pattern says which instance gets the next request.
	for pattern, fatal := range map[string]int{"1000000000": 0, "10000010000": 1} {
		inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
			instances, n := []*sim.Electric{e, e.Sibling()}, 0
			defer instances[1].Stop()
			_, stats := observe(t, e.Seed("a")[0], 10*time.Second, func(w http.ResponseWriter, r *http.Request) {
				time.Sleep(200 * time.Millisecond) // too slow for a fast loop
				instance := instances[pattern[n%len(pattern)]-'0']
				n++
				instance.ServeHTTP(w, r)
			})
			equal(t, "gave up", stats.Fatal, fatal)
			equal(t, "stale answers", stats.Stale, 4+4*fatal)
		})
	}
}

func TestASubsetsConflictLosesWrites(t *testing.T) {
	inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
		client, next := e.Seed("a")[0], e.Sibling()
		defer next.Stop()
		client.Subsets = time.Second
		front := sim.NewBalancer(e)
		e.SetHealth(sim.Waiting) // Its polls hear of no write.
		crowd := crowdOf(t, front, []sim.Client{client})
		time.Sleep(1500 * time.Millisecond)
		e.Change("a")
		front.Switch(next)
		time.Sleep(time.Second)
		equal(t, "subsets", crowd.Stats().Subsets, 2)
		equal(t, "refetches", crowd.Stats().Refetches, 0)
		equal(t, "rows missed", len(next.Rows(client.Shape))-len(crowd.Clients()[0].Rows), 1)
	})
}

func TestCursorsOfClientsThatJoinApartDiverge(t *testing.T) {
	inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
		client := e.Seed("a")[0]
		e.Change("a")
		time.Sleep(time.Second)
		cursor := func(sent int64) int64 {
			next, err := strconv.ParseInt(get(e, pollOf(client)+"&cursor="+strconv.FormatInt(sent, 10)).header.Get("Electric-Cursor"), 10, 64)
			must(t, err)
			return next
		}
		clock := cursor(0)
		equal(t, "the clock, rounded up", clock, time.Now().Unix()+19)
		distinct := make(map[int64]bool)
		for range 20 {
			next := cursor(clock)
			distinct[next] = true
			equal(t, "past the one sent", next > clock && next <= clock+3600, true)
		}
		equal(t, "they differ", len(distinct) > 1, true)
	})
}

func TestAClientJoinsLateAndReadsAtItsRate(t *testing.T) {
	inBubble(t, sim.Options{Snapshot: sim.Snapshot{Bytes: 1 << 20}}, func(t *testing.T, e *sim.Electric) {
		crowd := crowdOf(t, e, []sim.Client{{Shape: sim.Shape{Table: "a"}, Join: time.Minute, Rate: 128 << 10, Once: true}})
		crowd.Wait(t.Context())
		equal(t, "seconds from its joining", crowd.Clients()[0].Took.Round(time.Second), 8*time.Second)
		equal(t, "seconds from the mark", crowd.Recoveries()[0].Round(time.Second), 68*time.Second)
	})
}

func TestSnapshotsShareTheCores(t *testing.T) {
	// Beyond the cores, n snapshots take n/4 s, and 1% more for each extra one.
	for n, want := range map[int]time.Duration{4: time.Second, 8: 2080 * time.Millisecond, 24: 7200 * time.Millisecond} {
		opts := taking(time.Second)
		opts.Pool, opts.Database = 100, sim.NewDatabase(sim.DatabaseOptions{Cores: 4, Contention: 0.01})
		inBubble(t, opts, func(t *testing.T, e *sim.Electric) {
			crowd := crowdOf(t, e, sim.Subscribers(sim.Tables(n)...))
			time.Sleep(time.Minute)
			equal(t, "the last is done after", crowd.Recoveries()[n-1].Round(time.Millisecond), want)
		})
	}
}

func TestAQueryDoesTheWorkOfASnapshot(t *testing.T) {
	db := sim.NewDatabase(sim.DatabaseOptions{Query: func(_ context.Context, s sim.Shape, firstRow func()) error {
		if time.Sleep(time.Second); s.Table == "broken" {
			return errors.New("no such column")
		}
		firstRow()
		time.Sleep(time.Second)
		return nil
	}})
	inBubble(t, sim.Options{Database: db}, func(t *testing.T, e *sim.Electric) {
		got := get(e, "table=a&offset=-1")
		expect(t, got, 200, 2*time.Second)
		equal(t, "headers after", got.headers, time.Second)
		expect(t, get(e, "table=broken&offset=-1"), 503, time.Second)
	})
}
