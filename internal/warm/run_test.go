package warm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/store"
	"github.com/gatekeeper/gatekeeper/internal/testkit/pgtest"
)

func TestRunWarmsTheMostRecentlyUsedFirst(t *testing.T) {
	pgtest.OnBoth(t, func(t *testing.T, url string) {
		var asked requestLog
		electric, server := listen(t, sim.Options{Secret: "a&b", OnRequest: asked.note})
		st, tables := openStore(t, url), sim.Tables(30)
		seed(t, st, tables...)
		opts := options(t, st, server.URL, 1)
		opts.Secret = "a&b"

		first := mustRun(t, New(opts))
		if stats := electric.Stats(); first.Jobs != (store.Jobs{Warmed: 30}) || stats.Done != 30 || stats.PeakPending != 1 {
			t.Errorf("got %+v and %+v, want 30 warmed one at a time", first.Jobs, stats)
		}
		// Two workers share the one permit, so a shape is at most one place early.
		for place, table := range asked.all() {
			if rank := slices.Index(tables, table); place < rank-1 {
				t.Errorf("shape %d was warmed in place %d", rank, place)
			}
		}
		if second := mustRun(t, New(opts)); second.Run == first.Run || second.Warmed != 30 || electric.Stats().Started != 30 {
			t.Errorf("after run %d: got %+v, want a new run that creates nothing", first.Run, second)
		}
	})
}

func TestEachAnswerHasItsFate(t *testing.T) {
	pgtest.OnBoth(t, func(t *testing.T, url string) {
		var asked requestLog
		target := serve(t, func(w http.ResponseWriter, r *http.Request) {
			asked.note(r)
			table, offset := r.FormValue("table"), r.FormValue("offset")
			first := asked.count(table) == 1
			if table != "website" {
				w.Header().Set("Electric-Handle", "1-1")
			}
			w.Header().Set("Electric-Offset", map[string]string{"-1": "0_0", "0_0": "0_1", "0_1": "0_inf"}[offset])
			switch {
			case table == "invalid":
				http.Error(w, `{"errors":{"where":["near 'personal'"],"personal":[]}}`, http.StatusBadRequest)
			case table == "forbidden":
				w.WriteHeader(http.StatusForbidden)
			case table == "broken", table == "flaky" && first:
				w.WriteHeader(http.StatusInternalServerError)
			case table == "busy" && first:
				w.WriteHeader(http.StatusTooManyRequests)
			case table == "later":
				w.Header().Set("Retry-After", "3600")
				w.WriteHeader(http.StatusServiceUnavailable)
			case table == "dropped" && first && offset == "0_0":
				w.WriteHeader(http.StatusConflict)
			case table == "cut" && first && offset == "0_1":
				_, _ = io.WriteString(w, "[")
				w.(http.Flusher).Flush()
				panic(http.ErrAbortHandler)
			}
		})
		tries := map[string]int{"fine": 1, "invalid": 1, "forbidden": 1, "website": 1, "later": 1, "flaky": 2, "busy": 2, "dropped": 2, "cut": 2, "broken": 17}
		st := openStore(t, url)
		for table := range tries {
			seed(t, st, table)
		}
		w := impatient(options(t, st, target, 4))
		report := mustRun(t, w)

		for table, want := range tries {
			if got := asked.count(table); got != want {
				t.Errorf("%s: got %d tries, want %d", table, got, want)
			}
		}
		if want := (store.Jobs{Warmed: 5, Failed: 4, Retrying: 1}); report.Jobs != want {
			t.Errorf("got %+v, want %+v", report.Jobs, want)
		}
		var causes []string
		for _, c := range report.Causes {
			table, _, _ := strings.Cut(c.Examples[0], " ")
			causes = append(causes, fmt.Sprint(table, " ", c.Text, " ", time.Until(c.Retry) > 55*time.Minute))
		}
		slices.Sort(causes)
		if want := []string{
			`"broken" 500 Internal Server Error false`,
			`"forbidden" 403 Forbidden false`,
			`"invalid" 400 Bad Request: invalid where false`,
			`"later" 503 Service Unavailable true`,
			`"website" 200 OK without a shape handle, so not from Electric false`,
		}; !slices.Equal(causes, want) {
			t.Errorf("got causes %q, want %q", causes, want)
		}
		if again := mustRun(t, w); again.Run != report.Run || asked.count("later") != 1 {
			t.Errorf("got run %d, want run %d resumed with its Retry-After kept", again.Run, report.Run)
		}
	})
}

func TestFailedSnapshotIsNotWarm(t *testing.T) {
	t.Parallel()
	_, server := listen(t, sim.Options{Snapshot: sim.Snapshot{Fail: http.StatusInternalServerError}})
	st := openStore(t, sqliteURL(t))
	seed(t, st, "doomed")
	w := New(options(t, st, server.URL, 1))
	w.patience = 10 * time.Second
	start := time.Now()
	report := mustRun(t, w)
	if report.Jobs != (store.Jobs{Retrying: 1}) || report.Causes[0].Retry.Sub(start) < 15*time.Second || time.Until(report.Causes[0].Retry) > 25*time.Second {
		t.Errorf("got %+v, want one retry in 15 to 25 s", report)
	}
}

func TestRefusedSecretStopsTheRunAndCostsNothing(t *testing.T) {
	pgtest.OnBoth(t, func(t *testing.T, url string) {
		var asked requestLog
		_, server := listen(t, sim.Options{Secret: "right", OnRequest: asked.note})
		st := openStore(t, url)
		seed(t, st, sim.Tables(20)...)
		opts := options(t, st, server.URL, 1)
		opts.Secret = "wrong"
		stopped, err := New(opts).Run(t.Context(), func(Progress) {})
		refused := len(asked.all())
		if !errors.Is(err, ErrUnauthorized) || stopped.Pending() != 20 || stopped.Retrying != 0 || refused > 2 {
			t.Fatalf("got %v, %+v after %d requests, want ErrUnauthorized and all still queued", err, stopped, refused)
		}

		opts.Secret = "right"
		resumed := mustRun(t, New(opts))
		if first := asked.all()[refused]; resumed.Run != stopped.Run || resumed.Warmed != 20 || first != "t0" && first != "t1" {
			t.Errorf("got %+v starting with %s, want run %d finished in its order", resumed, first, stopped.Run)
		}
	})
}

// stalling returns a simulator in which the snapshot of t10 does not end, and a
// function that interrupts a run once only that is left, and lets it end next time.
func stalling(t *testing.T, st *store.Shard) (*sim.Electric, *sim.Server, func(Options) Report) {
	var stalled atomic.Bool
	stalled.Store(true)
	electric, server := listen(t, sim.Options{SnapshotOf: func(s sim.Shape) sim.Snapshot {
		if s.Table == "t10" && stalled.Load() {
			return sim.Snapshot{Time: time.Hour, FirstRow: time.Millisecond}
		}
		return sim.Snapshot{}
	}})
	seed(t, st, sim.Tables(11)...)
	return electric, server, func(opts Options) Report {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		report, err := New(opts).Run(ctx, func(p Progress) {
			if p.Warmed == 10 {
				cancel()
			}
		})
		if !errors.Is(err, context.Canceled) || report.Warmed != 10 {
			t.Fatalf("got %v and %+v, want an interruption with 10 warm", err, report)
		}
		stalled.Store(false)
		electric.Drop("t10")
		electric.ResetStats()
		return report
	}
}

func TestResumedRunTrustsOnlyWhatTheTargetStillHas(t *testing.T) {
	for _, tt := range []struct {
		storage     sim.Storage
		wantCreated int
	}{{sim.StorageKept, 1}, {sim.StorageLost, 11}} {
		t.Run(fmt.Sprint("storage kept: ", tt.storage), func(t *testing.T) {
			t.Parallel()
			st := openStore(t, sqliteURL(t))
			electric, server, interrupt := stalling(t, st)
			interrupted := interrupt(options(t, st, server.URL, 4))
			must(t, server.Restart(0, tt.storage))

			report := mustRun(t, New(options(t, st, server.URL, 4)))
			resumed := report.Run == interrupted.Run
			if created := electric.Stats().Done; report.Warmed != 11 || created != tt.wantCreated || resumed != (tt.storage == sim.StorageKept) {
				t.Errorf("got %+v with %d created after run %d, want %d created", report, created, interrupted.Run, tt.wantCreated)
			}
		})
	}
}

func TestTargetThatLosesItsShapesInMidRunIsWarmedAgain(t *testing.T) {
	t.Parallel()
	st := openStore(t, sqliteURL(t))
	var restarted atomic.Bool
	electric, server := listen(t, sim.Options{SnapshotOf: func(s sim.Shape) sim.Snapshot {
		if s.Table == "t19" && !restarted.Load() {
			return sim.Snapshot{Time: time.Hour}
		}
		return sim.Snapshot{}
	}})
	seed(t, st, sim.Tables(20)...)
	report, err := impatient(options(t, st, server.URL, 4)).Run(t.Context(), func(p Progress) {
		if p.Warmed == 19 && !restarted.Swap(true) {
			must(t, server.Restart(0, sim.StorageLost))
		}
	})
	if stats := electric.Stats(); err != nil || report.Warmed != 20 || stats.Shapes != 20 {
		t.Errorf("got %v, %+v and %d shapes on the target, want all 20", err, report, stats.Shapes)
	}
}

func TestAbsentTargetEndsTheWaitAndCostsNothing(t *testing.T) {
	t.Parallel()
	_, server := listen(t, sim.Options{})
	server.Close()
	st := openStore(t, sqliteURL(t))
	seed(t, st, sim.Tables(5)...)
	w := New(options(t, st, server.URL, 2))
	w.patience = time.Second
	report, err := w.Run(t.Context(), func(Progress) {})
	if err == nil || !strings.Contains(err.Error(), "the target has been down") || report.Jobs != (store.Jobs{Queued: 5}) {
		t.Errorf("got %v and %+v, want the outage and 5 queued", err, report.Jobs)
	}
}

func TestSecondCommandFollowsTheFirst(t *testing.T) {
	pgtest.OnBoth(t, func(t *testing.T, url string) {
		var asked requestLog
		electric, server := listen(t, sim.Options{OnRequest: asked.note})
		electric.Freeze()
		st := openStore(t, url)
		seed(t, st, sim.Tables(10)...)
		first := New(options(t, openStore(t, url), server.URL, 2))
		background(t, func(ctx context.Context) { _, _ = first.Run(ctx, func(Progress) {}) })
		await(t, "pending snapshots", func() int { return electric.Stats().Pending }, 2)

		report, err := New(options(t, st, server.URL, 2)).Run(t.Context(), func(p Progress) {
			if p.Stage == Following {
				electric.Thaw()
			}
		})
		if err != nil || report.Run != 1 || report.Warmed != 10 || len(asked.all()) != 10 {
			t.Errorf("got %v and %+v after %d requests, want run 1 with each shape asked for once", err, report, len(asked.all()))
		}
	})
}

func TestRunRidesOutARestartOfItsDatabase(t *testing.T) {
	t.Parallel()
	database := pgtest.New(t)
	electric, server := listen(t, sim.Options{})
	electric.Freeze()
	st := openStore(t, database.URL())
	seed(t, st, sim.Tables(20)...)
	var restarted bool
	report, err := New(options(t, st, server.URL, 2)).Run(t.Context(), func(p Progress) {
		if p.Running > 0 && !restarted {
			restarted = true
			database.Stop()
			electric.Thaw()
			await(t, "pending snapshots", func() bool { s := electric.Stats(); return s.Done > 0 && s.Pending == 0 }, true)
			database.Start()
		}
	})
	if err != nil || report.Jobs != (store.Jobs{Warmed: 20}) {
		t.Errorf("got %v and %+v, want 20 warmed", err, report.Jobs)
	}
}
