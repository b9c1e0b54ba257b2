package main

import (
	"bytes"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/store"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
	"github.com/gatekeeper/gatekeeper/internal/testkit/pgtest"
)

func simulate(t *testing.T, opts sim.Options) (*sim.Electric, *sim.Server) {
	t.Helper()
	electric := sim.New(opts)
	server, err := sim.Listen(electric)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return electric, server
}

// storeOf returns the records of an upstream in the store at url, with the tables' shapes recorded in it.
func storeOf(t *testing.T, url, upstream string, tables ...string) *store.Shard {
	t.Helper()
	st, err := store.Open(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { st.Close() })
	var shapes []store.Shape
	for i, table := range tables {
		shapes = append(shapes, store.Shape{Definition: "table=" + table + "&where=personal", UsedAt: time.Now().UnixMilli() - int64(i)*1000})
	}
	shard := st.Shard("", upstream)
	if err := shard.Record(t.Context(), shapes); err != nil {
		t.Fatal(err)
	}
	return shard
}

// tamper runs a statement on the store at url, behind gatekeeper's back.
func tamper(t *testing.T, url, statement string) {
	t.Helper()
	driver := "pgx"
	if path, ok := strings.CutPrefix(url, "sqlite:"); ok {
		driver, url, statement = "sqlite", path, strings.ReplaceAll(statement, "gatekeeper.", "")
	}
	db, err := sql.Open(driver, url)
	if err == nil {
		defer db.Close()
		_, err = db.ExecContext(t.Context(), statement)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestWarmSurvivesKillAtRandomPoints(t *testing.T) {
	pgtest.OnBoth(t, func(t *testing.T, url string) {
		const shapes = 2*store.BatchSize + 500
		var asked atomic.Int64
		electric, server := simulate(t, sim.Options{OnRequest: func(*http.Request) { asked.Add(1) }})
		st := storeOf(t, url, server.URL, sim.Tables(shapes)...)
		random := rand.New(rand.NewPCG(7, 7))

		kill := func(when func(store.Jobs) bool) {
			cmd := exec.CommandContext(t.Context(), gatetest.Binary(t), "warm", "--target", server.URL)
			cmd.Env = gatetest.Environ("STATE_URL="+url, "INITIAL_LIMIT=4")
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			gatetest.Eventually(t, func() error {
				if jobs, err := st.Jobs(t.Context(), 1); err != nil || !when(jobs) {
					return fmt.Errorf("not yet at the point to kill: %+v, %w", jobs, err)
				}
				return nil
			})
			time.Sleep(time.Duration(random.IntN(20_000)) * time.Microsecond)
			_ = cmd.Process.Kill()
			if err := cmd.Wait(); cmd.ProcessState.Exited() {
				t.Fatalf("the command ended before it was killed: %v", err)
			}
		}
		kill(func(jobs store.Jobs) bool { return jobs.Total() > 0 }) // in the walk
		for range 4 {
			tamper(t, url, `UPDATE gatekeeper.runs SET heartbeat_at = heartbeat_at - 10000`) // saves waiting for each lease
			until := asked.Load() + 1 + random.Int64N(400)
			kill(func(store.Jobs) bool { return asked.Load() > until })
		}

		// This one waits for the lease, and execute allows it 60 s in all.
		stdout, stderr, code := execute(t, "warm --target "+server.URL, "STATE_URL="+url)
		mentions(t, stdout, fmt.Sprintf("Warmed %d shapes", shapes))
		sum, err := st.Summary(t.Context())
		if code != 0 || err != nil || len(sum.Runs) != 1 || sum.Warmed != shapes || sum.Pending != 0 {
			t.Errorf("got exit %d, %+v, %v, want one run with one job for each shape\n%s", code, sum, err, stderr)
		}
		if stats := electric.Stats(); stats.Shapes != shapes || stats.Done != shapes {
			t.Errorf("got %+v, want each shape created once", stats)
		}
	})
}

func TestSwitchToAWarmedUpstreamCreatesNothing(t *testing.T) {
	pgtest.OnBoth(t, func(t *testing.T, url string) {
		const shapes, secret = 40, "hunter2"
		_, blueServer := simulate(t, sim.Options{Secret: secret})
		green, greenServer := simulate(t, sim.Options{Secret: secret})
		settings := []string{"STATE_URL=" + url, "WARM=auto", "WARM_SECRET=" + secret, "SHUTDOWN_GRACE=1s"}
		gate := gatetest.New(t, append(settings, "UPSTREAM_URL="+blueServer.URL)...)
		crowd := sim.NewCrowd(sim.CrowdOptions{URL: gate.URL, Secret: secret}, sim.Subscribers(sim.Tables(shapes)...))
		defer crowd.Close()
		awaitMetric(t, gate, shapes, "gatekeeper_warm_shapes")

		stdout, stderr, code := execute(t, "warm --target "+greenServer.URL+"/", settings...)
		if code != 0 || green.Stats().Done != shapes {
			t.Fatalf("got exit %d and %+v\n%s%s", code, green.Stats(), stdout, stderr)
		}
		awaitMetric(t, gate, shapes, "gatekeeper_warm_jobs_finished_total", "outcome=warmed")

		green.ResetStats()
		if err := gate.Stop(t.Context()); err != nil {
			t.Fatal(err)
		}
		crowd.Mark()
		gate = gatetest.New(t, append(settings, "UPSTREAM_URL="+greenServer.URL, "LISTEN_ADDR="+strings.TrimPrefix(gate.URL, "http://"))...)
		gatetest.Eventually(t, func() error {
			if stats := crowd.Stats(); stats.Recovered != shapes {
				return fmt.Errorf("the clients have not recovered: %+v", stats)
			}
			return nil
		})
		if created, runs := green.Stats().Started, gate.Records("warming run begun"); created != 0 || len(runs) != 0 {
			t.Errorf("the switch created %d shapes and began %d runs, want none", created, len(runs))
		}
	})
}

func TestAutoWarmsShapesThatNoClientAsksFor(t *testing.T) {
	t.Parallel()
	const shapes, secret = 30, "hunter2"
	dir := t.TempDir()
	electric, server := simulate(t, sim.Options{Secret: secret})
	gate := gatetest.New(t, "UPSTREAM_URL="+server.URL, "STATE_URL=sqlite:"+filepath.Join(dir, "state.db"), "WARM=auto", "WARM_SECRET="+secret)
	clients := sim.Subscribers(sim.Tables(shapes)...)
	all := sim.NewCrowd(sim.CrowdOptions{URL: gate.URL, Secret: secret}, clients)
	awaitMetric(t, gate, shapes, "gatekeeper_warm_shapes")
	all.Close()
	one := sim.NewCrowd(sim.CrowdOptions{URL: gate.URL, Secret: secret}, clients[:1])
	defer one.Close()

	server.Close()
	gatetest.Eventually(t, func() error {
		if status, err := gate.Status(t.Context()); status.Upstream != "down" {
			return fmt.Errorf("the gate has not noticed: %+v, %w", status, err)
		}
		return nil
	})
	if err := server.Start(sim.StorageLost); err != nil {
		t.Fatal(err)
	}
	if _, err := gate.Await(t.Context(), "warming run finished"); err != nil || electric.Stats().Shapes != shapes {
		t.Errorf("got %v and %+v, want every shape back", err, electric.Stats())
	}
	files, _ := filepath.Glob(filepath.Join(dir, "*"))
	for _, file := range files {
		if content, err := os.ReadFile(file); err != nil || bytes.Contains(content, []byte(secret)) {
			t.Errorf("%s holds the secret, or cannot be read: %v", file, err)
		}
	}
}

func TestWarmSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	state, empty, newer := "sqlite:"+dir+"/state.db", "sqlite:"+dir+"/empty.db", "sqlite:"+dir+"/newer.db"
	electric, server := simulate(t, sim.Options{Secret: "hunter2", SnapshotOf: func(s sim.Shape) sim.Snapshot {
		return sim.Snapshot{Reject: s.Table == "dropped"}
	}})
	_, live := simulate(t, sim.Options{})
	storeOf(t, state, live.URL, "todos", "dropped")
	storeOf(t, empty, live.URL)
	storeOf(t, newer, live.URL)
	tamper(t, newer, `INSERT INTO gatekeeper.migrations VALUES ('warm', 99)`)
	warm := "warm --target " + server.URL

	if stdout, _, code := execute(t, warm+" --dry-run", "STATE_URL="+state); code != 0 || electric.Stats().Requests != 0 ||
		strings.Index(stdout, `"todos"`) > strings.Index(stdout, `"dropped"`) || !strings.HasSuffix(stdout, "would warm 2 shapes.\n") {
		t.Errorf("a dry run: got exit %d, %d requests and\n%s", code, electric.Stats().Requests, stdout)
	}
	for _, tt := range []struct {
		args, state, secret string
		code                int
		want                string
	}{
		{"warm", state, "", 1, "--target"},
		{"warm --target localhost:3000", state, "", 1, "--target must be"},
		{warm, "", "", 1, "GATEKEEPER_STATE_URL must name"},
		{warm, state + ".typo", "", 1, "no such file"},
		{warm, newer, "", 1, "newer version"},
		{"serve", newer, "", 1, "newer version"},
		{warm, empty, "", 1, "no shape is recorded"},
		{warm, state, "hunter1", 1, "GATEKEEPER_WARM_SECRET (401 Unauthorized)"},
		{warm + " --restart", state, "hunter2", 1, "Run 2: "},
		{warm, state, "hunter2", 1, "not warm: 1 of 2 shapes\ngatekeeper:   1 failed: 400 Bad Request: invalid table (such as \"dropped\" "},
	} {
		stdout, stderr, code := execute(t, tt.args, "STATE_URL="+tt.state, "WARM_SECRET="+tt.secret, "UPSTREAM_URL="+live.URL)
		out := stdout + stderr
		if code != tt.code || !strings.Contains(out, tt.want) || strings.Contains(out, "hunter") || strings.Contains(out, "personal") {
			t.Errorf("%s with %s: got exit %d and\n%swant exit %d and %q, and nothing private", tt.args, tt.state, code, out, tt.code, tt.want)
		}
	}
}

func TestGateServesWithoutItsDatabase(t *testing.T) {
	t.Parallel()
	database := pgtest.New(t)
	database.Stop()
	_, server := simulate(t, sim.Options{})
	gate := gatetest.New(t, "UPSTREAM_URL="+server.URL, "STATE_URL="+database.URL(), "WARM=auto")
	crowd := sim.NewCrowd(sim.CrowdOptions{URL: gate.URL}, sim.Subscribers("todos"))
	defer crowd.Close()
	awaitMetric(t, gate, 0, "gatekeeper_warm_store_up")
	if _, err := gate.Await(t.Context(), "background task is failing, and will be retried"); err != nil {
		t.Fatal(err)
	}
	database.Start()
	awaitMetric(t, gate, 1, "gatekeeper_warm_store_up")
	awaitMetric(t, gate, 1, "gatekeeper_warm_shapes")
	if stats := crowd.Stats(); stats.Recovered != 1 || stats.Errors != 0 {
		t.Errorf("got %+v, want a client served without an error", stats)
	}
}

func TestGateServesOnAFullDisk(t *testing.T) {
	t.Parallel()
	url := "sqlite:" + filepath.Join(t.TempDir(), "state.db")
	if st, err := store.Open(t.Context(), url); err != nil || st.Close() != nil {
		t.Fatal("the store cannot be made:", err)
	}
	_, server := simulate(t, sim.Options{})
	// No file may grow past 64 blocks, which leaves SQLite room only for its index.
	full := exec.Command("sh", "-c", `ulimit -f 64 && exec "$0"`, gatetest.Binary(t))
	gate, err := gatetest.Start(t.Context(), full, "UPSTREAM_URL="+server.URL, "STATE_URL="+url, "WARM=record")
	if err != nil {
		t.Fatal(err)
	}
	defer gate.Kill()

	clients := sim.Subscribers(sim.Tables(40)...)
	for i := range clients {
		clients[i].Where = strings.Repeat("x", 4000)
	}
	crowd := sim.NewCrowd(sim.CrowdOptions{URL: gate.URL}, clients[:30])
	defer crowd.Close()
	if _, err := gate.Await(t.Context(), "background task is failing, and will be retried"); err != nil {
		t.Fatal(err)
	}
	crowd.Add(clients[30:]...)
	gatetest.Eventually(t, func() error {
		if stats := crowd.Stats(); stats.Recovered != len(clients) || stats.Errors != 0 {
			return fmt.Errorf("got %+v, want every client served without an error", stats)
		}
		return nil
	})
}

func TestWarmSaysWhyNothingIsRecorded(t *testing.T) {
	t.Parallel()
	database := pgtest.New(t)
	_, server := simulate(t, sim.Options{})
	warm, state := "warm --target "+server.URL, "STATE_URL="+database.URL()
	mentions(t, expect(t, 1, warm, state), "no shape is recorded: check that GATEKEEPER_STATE_URL names")

	gate := gatetest.New(t, state, "UPSTREAM_URL="+server.URL, "WARM=record", "KEY_HEADERS=X-Tenant")
	ask(t, gate, "table=todos", "X-Tenant", "7")
	if err := gate.Stop(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, args := range []string{warm, "warm --dry-run"} {
		mentions(t, expect(t, 1, args, state), "no shape is recorded for "+server.URL, "GATEKEEPER_KEY_HEADERS")
	}

	storeOf(t, database.URL(), "http://blue", "todos")
	mentions(t, expect(t, 1, warm, state, "UPSTREAM_URL=http://green"), "no shape is recorded for http://green", "http://blue has 1 shape")
}

func TestShapeIsForgottenOnceTheLiveUpstreamRejectsItToo(t *testing.T) {
	pgtest.OnBoth(t, func(t *testing.T, url string) {
		rejecting := func(tables ...string) func(sim.Shape) sim.Snapshot {
			return func(s sim.Shape) sim.Snapshot { return sim.Snapshot{Reject: slices.Contains(tables, s.Table)} }
		}
		live, blue := simulate(t, sim.Options{SnapshotOf: rejecting("dropped")})
		_, green := simulate(t, sim.Options{SnapshotOf: rejecting("dropped", "unmigrated")})
		storeOf(t, url, blue.URL, "todos", "dropped", "unmigrated")
		warm, state := "warm --target "+green.URL, "STATE_URL="+url

		blue.Close()
		mentions(t, expect(t, 1, warm, state), "not warm: 2 of 3 shapes", "the live upstream could not say", "shapes forget")
		if err := blue.Start(sim.StorageKept); err != nil {
			t.Fatal(err)
		}
		mentions(t, expect(t, 1, warm, state), "Forgot 1 shape that", "not warm: 1 of 2 shapes", `(such as "unmigrated"`)
		live.Drop("unmigrated")
		live.SetSnapshots(rejecting("unmigrated"))
		mentions(t, expect(t, 0, warm, state), "Forgot 1 shape that", "Warmed 1 shape")
	})
}

func TestWarmSaysAtOnceThatTheTargetIsReadOnly(t *testing.T) {
	t.Parallel()
	url := pgtest.New(t).URL()
	blue, blueServer := simulate(t, sim.Options{})
	green, err := sim.Listen(blue.Successor(0))
	if err != nil {
		t.Fatal(err)
	}
	defer green.Close()
	st := storeOf(t, url, blueServer.URL, "todos", "lists")

	// It would give up on a target that is merely down after a minute.
	out := expect(t, 1, "warm --target "+green.URL, "STATE_URL="+url)
	mentions(t, out, "read-only", "ELECTRIC_REPLICATION_STREAM_ID")
	sum, err := st.Summary(t.Context())
	if err != nil || strings.Contains(out, "again") || sum.Runs[0].Queued != 2 || !strings.Contains(sum.Runs[0].Problem, "read-only") {
		t.Errorf("got %+v, %v after\n%swant both shapes still queued, the problem kept, and no advice to repeat", sum, err, out)
	}
}

func TestSourceAndCompactionReachTheTarget(t *testing.T) {
	t.Parallel()
	state := "STATE_URL=" + pgtest.New(t).URL()
	_, blue := simulate(t, sim.Options{})
	var asked sync.Map
	_, green := simulate(t, sim.Options{OnRequest: func(r *http.Request) {
		asked.Store(r.FormValue("source_id")+" "+r.FormValue("experimental_compaction"), true)
	}})
	gate := gatetest.New(t, state, "UPSTREAM_URL="+blue.URL, "WARM=record")
	ask(t, gate, "table=todos&source_id=one")
	ask(t, gate, "table=todos&source_id=two&experimental_compaction=true")
	awaitMetric(t, gate, 2, "gatekeeper_warm_shapes")
	expect(t, 0, "warm --target "+green.URL, state)
	for _, want := range []string{"one ", "two true"} {
		if _, ok := asked.Load(want); !ok {
			t.Errorf("the target was not asked for %q", want)
		}
	}
}
