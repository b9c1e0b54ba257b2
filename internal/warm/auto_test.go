package warm

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/store"
	"github.com/gatekeeper/gatekeeper/internal/testkit/pgtest"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

func summary(tb testing.TB, st *store.Shard) store.Summary {
	tb.Helper()
	sum, err := st.Summary(tb.Context())
	must(tb, err)
	return sum
}

func TestAutoWarmsOnlyAfterARealLoss(t *testing.T) {
	pgtest.OnBoth(t, func(t *testing.T, url string) {
		electric, server := listen(t, sim.Options{})
		st := openStore(t, url)
		opts := options(t, st, server.URL, 4)
		_, stopRecording := record(t, opts)
		for _, table := range sim.Tables(20) {
			request(opts, "GET", "/v1/shape?offset=-1&table="+table)
		}
		stopRecording()

		must(t, server.Restart(0, sim.StorageKept))
		opts.Gate.StartEpoch("test")
		if reason, err := New(opts).beginIfNeeded(t.Context(), true); reason != "" || err != nil {
			t.Fatalf("after a restart with storage: got %q, %v, want no run", reason, err)
		}

		// Two replicas, which each check once when they start.
		replicas := []Options{opts, options(t, openStore(t, url), server.URL, 4)}
		for _, replica := range replicas {
			background(t, New(replica).Auto)
		}
		await(t, "witnesses known to the second replica", func() int { return replicas[1].Gate.Status().Shapes }, store.MaxWitnesses)
		if runs := summary(t, st).Runs; len(runs) != 0 {
			t.Fatalf("got %+v at the start, want no run", runs)
		}
		must(t, server.Restart(0, sim.StorageLost))
		for _, replica := range replicas {
			replica.Gate.StartEpoch("test")
		}
		await(t, "a finished run", func() bool { return summary(t, st).LastFinished.IsZero() }, false)
		if sum := summary(t, st); len(sum.Runs) != 1 || sum.Warmed != 20 || electric.Stats().Shapes != 20 {
			t.Errorf("got %+v and %+v, want one run that warms 20", sum, electric.Stats())
		}
	})
}

func TestAutoWaitsBehindClientsInTheSameBucket(t *testing.T) {
	t.Parallel()
	var asked requestLog
	electric, server := listen(t, sim.Options{OnRequest: asked.note})
	electric.Freeze()
	st := openStore(t, sqliteURL(t))
	seed(t, st, sim.Tables(5)...)
	opts := options(t, st, server.URL, 1)
	initial := func() middleware.ClassStatus { return opts.Gate.Status().Classes[admission.Initial] }
	background(t, New(opts).Auto)
	await(t, "waiting workers", func() int { return initial().Background }, 1)

	var clients sync.WaitGroup
	for _, table := range []string{"client", "client2"} {
		clients.Go(func() {
			if status := request(opts, "GET", "/v1/shape?offset=-1&table="+table); status != http.StatusOK {
				t.Errorf("a client got %d", status)
			}
		})
	}
	await(t, "waiting clients", func() int { return initial().Waiters }, 2)
	electric.Thaw()
	clients.Wait()
	await(t, "warmed", func() int { return summary(t, st).Warmed }, 5)
	order := asked.all()
	if next := slices.Sorted(slices.Values(order[1:3])); !slices.Equal(next, []string{"client", "client2"}) || electric.Stats().PeakPending != 1 {
		t.Errorf("got %v with %d at once, want the clients next and one at a time", order, electric.Stats().PeakPending)
	}
}

func TestDrainCostsNoShapeAnAttempt(t *testing.T) {
	t.Parallel()
	electric, server := listen(t, sim.Options{})
	electric.Freeze()
	st := openStore(t, sqliteURL(t))
	seed(t, st, sim.Tables(50)...)
	opts := options(t, st, server.URL, 1)
	background(t, New(opts).Auto)
	await(t, "pending snapshots", func() int { return electric.Stats().Pending }, 1)

	now, cancel := context.WithCancel(t.Context())
	cancel()
	_ = opts.Gate.Drain(now)
	await(t, "owned", func() bool { return summary(t, st).Runs[0].Owned }, false)
	if got := summary(t, st).Runs[0].Jobs; got != (store.Jobs{Queued: 50}) {
		t.Errorf("got %+v, want all 50 queued for a successor", got)
	}
}

func TestMetricsComeFromTheStore(t *testing.T) {
	pgtest.OnBoth(t, func(t *testing.T, url string) {
		_, server := listen(t, sim.Options{SnapshotOf: func(s sim.Shape) sim.Snapshot { return sim.Snapshot{Reject: s.Table == "t0"} }})
		st := openStore(t, url)
		seed(t, st, sim.Tables(4)...)
		opts := options(t, st, server.URL, 2)
		mustRun(t, New(opts))
		run, err := st.Begin(t.Context(), "another")
		must(t, err)
		lease, err := st.Claim(t.Context(), run)
		must(t, err)
		must(t, New(opts).walk(t.Context(), lease, func(Stage, store.Jobs) error { return nil }))

		restarted := NewMonitor("record", NewRecorder(Options{Store: openStore(t, url)}))
		const want = `
# HELP gatekeeper_warm_jobs_finished_total Warming jobs finished by all that use the store.
# TYPE gatekeeper_warm_jobs_finished_total counter
gatekeeper_warm_jobs_finished_total{outcome="failed"} 1
gatekeeper_warm_jobs_finished_total{outcome="warmed"} 3
# HELP gatekeeper_warm_jobs_pending Jobs of unfinished warming runs that are queued, running or waiting for a retry.
# TYPE gatekeeper_warm_jobs_pending gauge
gatekeeper_warm_jobs_pending 4
`
		must(t, testutil.CollectAndCompare(restarted, strings.NewReader(want), "gatekeeper_warm_jobs_finished_total", "gatekeeper_warm_jobs_pending"))
		status, err := restarted.Status(t.Context())
		if err != nil || status.Shapes != 4 || status.LastFinished.IsZero() || status.Run.Target != "another" || status.Run.Pending != 4 {
			t.Errorf("got %+v with %+v, %v", status, status.Run, err)
		}
	})
}

// An autoGate is a gate with automatic warming before a simulator, in virtual time.
type autoGate struct {
	Options
	electric *sim.Electric
	asked    atomic.Int64 // requests for shapes
	serving  atomic.Pointer[string]
}

func newAutoGate(t *testing.T) *autoGate {
	g := new(autoGate)
	g.serving.Store(new("http://blue"))
	g.electric = sim.New(sim.Options{OnRequest: func(r *http.Request) {
		if r.URL.Path == "/v1/shape" {
			g.asked.Add(1)
		}
	}})
	t.Cleanup(g.electric.Stop)
	gate, err := middleware.New(middleware.Options{Protocol: protocol.Electric(), Health: g.electric})
	must(t, err)
	t.Cleanup(func() { _ = gate.Drain(t.Context()) })
	g.Options = Options{
		Store: openStore(t, sqliteURL(t)), Logger: discard, Serving: func() string { return *g.serving.Load() },
		Gate: gate, Upstream: gate.Handler(g.electric), Capacity: 100, Expiry: 24 * time.Hour, Retention: time.Hour,
	}
	rec, _ := record(t, g.Options)
	g.LastUse = rec.LastUse
	background(t, gate.Watch)
	background(t, New(g.Options).Auto)
	time.Sleep(time.Second)
	for _, table := range sim.Tables(20) {
		request(g.Options, "GET", "/v1/shape?offset=-1&table="+table)
	}
	time.Sleep(2 * checkEvery)
	return g
}

func TestAutoAsksNothingOfAnIdleUpstream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newAutoGate(t)
		g.asked.Store(0)
		time.Sleep(10 * checkEvery)
		if got := g.asked.Load(); got != 0 {
			t.Errorf("got %d requests while idle, want none", got)
		}

		// A loss that this new client cannot show is found once it has been served.
		g.electric.Lose(func(sim.Shape) bool { return true })
		request(g.Options, "GET", "/v1/shape?offset=-1&table=new")
		time.Sleep(checkEvery)
		if got := g.electric.Stats().Shapes; got != 21 {
			t.Errorf("got %d shapes, want all 21", got)
		}
	})
}

func TestAutoWarmsAfterARedeployThatNoClientSaw(t *testing.T) {
	for _, storage := range []sim.Storage{sim.StorageKept, sim.StorageLost} {
		synctest.Test(t, func(t *testing.T) {
			g := newAutoGate(t)
			before := g.Gate.Status().Epoch
			g.electric.Stop()
			time.Sleep(10 * time.Second)
			g.electric.Start(storage)
			time.Sleep(10 * time.Second)
			want := 1
			if storage == sim.StorageKept {
				want = 0
			}
			runs, epochs := len(summary(t, g.Store).Runs), int(g.Gate.Status().Epoch-before)
			if shapes := g.electric.Stats().Shapes; shapes != 20 || runs != want || epochs != want {
				t.Errorf("storage kept %t: got %d shapes after %d runs and %d epochs, want 20 after %d of each", storage == sim.StorageKept, shapes, runs, epochs, want)
			}
		})
	}
}

func TestAutoRestsDuringASwitchAndThenWarmsTheNewInstance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newAutoGate(t)
		g.serving.Store(new(""))
		time.Sleep(time.Second)
		g.asked.Store(0)
		g.Gate.StartEpoch("test")
		time.Sleep(checkEvery)
		g.serving.Store(new("http://green"))
		time.Sleep(checkEvery)
		if got := g.asked.Load(); got != 0 {
			t.Errorf("got %d requests in and after the switch, want none", got)
		}
		g.Gate.StartEpoch("test")
		time.Sleep(checkEvery)
		if runs := summary(t, g.Store).Runs; len(runs) != 1 || runs[0].Target != "http://green" || runs[0].Warmed != 20 {
			t.Errorf("got %+v, want one run that warms 20 on green", runs)
		}
	})
}

func TestAutoForgetsWhatItsUpstreamRejects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newAutoGate(t)
		g.electric.Lose(func(sim.Shape) bool { return true })
		g.electric.SetSnapshots(func(s sim.Shape) sim.Snapshot { return sim.Snapshot{Reject: s.Table == "t19"} })
		g.Gate.StartEpoch("test")
		time.Sleep(checkEvery)
		status, err := NewMonitor("auto", NewRecorder(g.Options)).Status(t.Context())
		must(t, err)
		if got, want := fmt.Sprint(status.Shapes, status.Run.Causes[0].Shapes, " ", status.Run.Causes[0].Text), "19 1 400 Bad Request: invalid table"; got != want {
			t.Errorf("shapes, failed, cause: got %s, want %s", got, want)
		}
	})
}
