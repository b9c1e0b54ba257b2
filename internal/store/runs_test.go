package store

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/testkit/pgtest"
)

func addJobs(t *testing.T, s *Shard, id RunID, states ...string) {
	t.Helper()
	for _, state := range states {
		finalized := "NULL"
		if state == "completed" || state == "cancelled" || state == "discarded" {
			finalized = "current_timestamp"
		}
		mustExec(t, s.store, `INSERT INTO gatekeeper.river_job (args, kind, attempt, max_attempts, queue, state, finalized_at)
			VALUES ('{}', 'test', 1, 17, $1, '`+state+`', `+finalized+`)`, id.Queue())
	}
}

func summary(t *testing.T, s *Shard) Summary {
	t.Helper()
	sum, err := s.Summary(t.Context())
	must(t, err)
	return sum
}

func TestSuccessorTakesOverOnlyFromTheDead(t *testing.T) {
	pgtest.OnBoth(t, func(t *testing.T, url string) {
		s, ctx := mustShard(t, url), t.Context()
		first := claimNew(t, s, "green")
		addJobs(t, s, first.Run, "running", "completed")
		must(t, first.Renew(ctx))
		if _, err := s.Claim(ctx, first.Run); !errors.Is(err, ErrNotOwner) {
			t.Fatalf("claiming a live run: got %v, want ErrNotOwner", err)
		}

		mustExec(t, s.store, `UPDATE gatekeeper.runs SET heartbeat_at = {now} - $1 - 1`, LeaseTime.Milliseconds())
		if summary(t, s).Runs[0].Owned {
			t.Error("a run without a heartbeat is shown as owned")
		}
		second := claimNew(t, s, "green")
		if got, want := summary(t, s).Runs[0].Jobs, (Jobs{Queued: 1, Warmed: 1}); second.Run != first.Run || got != want {
			t.Errorf("got run %d with %+v, want run %d with %+v", second.Run, got, first.Run, want)
		}
		if err := first.Finish(ctx); !errors.Is(err, ErrNotOwner) {
			t.Errorf("the old owner's Finish: got %v, want ErrNotOwner", err)
		}
		must(t, first.Release(ctx, ""))
		must(t, second.Renew(ctx))
		must(t, second.Release(ctx, ""))
		must(t, claimNew(t, s, "green").Finish(ctx))
		if next := claimNew(t, s, "green"); next.Run == first.Run {
			t.Error("a finished run was resumed")
		}
	})
}

func TestTotalsOutliveTheirRuns(t *testing.T) {
	pgtest.OnBoth(t, func(t *testing.T, url string) {
		s, ctx := mustShard(t, url), t.Context()
		const runs = keptRuns + 2
		for range runs - 1 {
			lease := claimNew(t, s, "green")
			addJobs(t, s, lease.Run, "completed", "cancelled", "discarded")
			must(t, lease.Finish(ctx))
		}
		addJobs(t, s, claimNew(t, s, "abandoned").Run, "completed", "cancelled", "discarded", "retryable", "available")

		check := func(wantRuns, wantPending, wantJobs int) {
			t.Helper()
			var jobs int
			must(t, s.read(ctx, func(q session) error { return q.row(`SELECT count(*) FROM gatekeeper.river_job`).Scan(&jobs) }))
			sum := summary(t, s)
			got := fmt.Sprint(len(sum.Runs), sum.Pending, jobs, sum.Warmed, sum.Failed, sum.LastFinished.IsZero())
			if want := fmt.Sprint(wantRuns, wantPending, wantJobs, runs, 2*runs, false); got != want {
				t.Errorf("runs, pending, jobs, warmed, failed, never finished: got %s, want %s", got, want)
			}
		}
		check(runs, 2, 3*runs+2)
		must(t, s.PruneRuns(ctx, time.Hour))
		check(keptRuns, 2, 3*keptRuns+2)
		mustExec(t, s.store, `UPDATE gatekeeper.runs SET heartbeat_at = heartbeat_at - 3600001, ended_at = ended_at - 3600001`)
		must(t, s.PruneRuns(ctx, time.Hour))
		check(0, 0, 0)
	})
}

func TestWitnessesTellLossFromRotation(t *testing.T) {
	pgtest.OnBoth(t, func(t *testing.T, url string) {
		s, ctx, shapes := mustShard(t, url), t.Context(), someShapes(MaxWitnesses+1)
		must(t, s.Record(ctx, shapes))
		// say returns the shapes' handles, one letter each, with a dash for a 400.
		say := func(handles string) (witnesses []Witness) {
			for i, h := range handles {
				w := Witness{Definition: shapes[i].Definition}
				if h != '-' {
					w.Handle = string(h)
				}
				witnesses = append(witnesses, w)
			}
			return witnesses
		}
		must(t, s.AddWitnesses(ctx, "green", say("aaaaaaaaa")...))
		must(t, s.AddWitnesses(ctx, "green", say("z")...))
		for _, tt := range []struct {
			name, handles string
			lost          bool
			left          int
		}{
			{"nothing changed", "aaaaaaaa", false, 8},
			{"three rotated", "bbbaaaaa", false, 8},
			{"three more rotated", "bbbbbbaa", false, 8},
			{"four tables dropped", "bbbb----", false, 4},
			{"half are new", "ccbb", true, 0},
			{"a second replica finds the same", "ccbb", false, 0},
		} {
			lost, err := s.Compare(ctx, "green", say(tt.handles))
			must(t, err)
			left, err := s.Witnesses(ctx, "green")
			must(t, err)
			if lost != tt.lost || len(left) != tt.left {
				t.Errorf("%s: got lost %t with %d witnesses left, want %t with %d", tt.name, lost, len(left), tt.lost, tt.left)
			}
		}
		if runs := summary(t, s).Runs; len(runs) != 1 {
			t.Errorf("got runs %+v, want one", runs)
		}
	})
}
