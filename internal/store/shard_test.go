package store

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/testkit/pgtest"
)

func record(t *testing.T, s *Shard, definitions ...string) {
	t.Helper()
	for i, definition := range definitions {
		must(t, s.Record(t.Context(), []Shape{{Definition: definition, UsedAt: time.Now().UnixMilli() - int64(i)*1000}}))
	}
}

func wantShapes(t *testing.T, s *Shard, want string) {
	t.Helper()
	var got []string
	for _, shape := range allShapes(t, s) {
		got = append(got, shape.Definition)
	}
	if got := strings.Join(got, " "); got != want {
		t.Errorf("%q at %s: got shapes %q, want %q", s.name, s.url, got, want)
	}
}

func TestNoShardSeesAnothersRecords(t *testing.T) {
	pgtest.OnBoth(t, func(t *testing.T, url string) {
		s, ctx := mustOpen(t, url), t.Context()
		shards := []*Shard{s.Shard("eu", blue), s.Shard("us", blue), s.Shard("eu", green), s.Shard("", blue), s.Shard("", green)}
		for i, shard := range shards {
			record(t, shard, fmt.Sprint("own", i), "common")
			must(t, shard.AddWitnesses(ctx, "target", Witness{"common", fmt.Sprint(i)}))
		}
		for i, shard := range shards {
			lease := claimNew(t, shard, "another target")
			addJobs(t, shard, lease.Run, "completed")
			wantShapes(t, shard, fmt.Sprint("own", i, " common"))
			witnesses, err := shard.Witnesses(ctx, "target")
			if sum := summary(t, shard); err != nil || fmt.Sprint(witnesses, sum.Shapes, len(sum.Runs), sum.Warmed) != fmt.Sprintf("[{common %d}] 2 1 1", i) {
				t.Errorf("shard %d: got %v, %v and %+v, want only its own", i, witnesses, err, sum)
			}
			if n, err := shard.Forget(ctx, []string{"common", "never recorded"}); n != 1 || err != nil {
				t.Errorf("shard %d: forgot %d, %v, want 1", i, n, err)
			}
			must(t, shard.PruneShapes(ctx, 0, time.Hour))
			wantShapes(t, shard, "")
		}
	})
}

func TestRecordsFollowTheirUpstream(t *testing.T) {
	pgtest.OnBoth(t, func(t *testing.T, url string) {
		s, ctx := mustOpen(t, url), t.Context()
		ours, theirs := s.Shard("", blue), s.Shard("", "http://theirs")
		record(t, ours, "ours")
		record(t, theirs, "theirs")

		must(t, ours.AddAddress(ctx, "http://warmed"))
		wantShapes(t, s.Shard("", "http://warmed"), "ours")
		must(t, ours.AddAddress(ctx, "http://theirs"))
		wantShapes(t, theirs, "theirs")

		begun, err := ours.SaveSwitch(ctx, Switch{Serving: blue, To: green})
		must(t, err)
		wantShapes(t, s.Shard("", green), "")
		begun.Serving = green
		_, err = ours.SaveSwitch(ctx, begun)
		must(t, err)
		wantShapes(t, s.Shard("", green), "ours")

		// Another shard moves onto the URL that is still in this one's settings.
		_, err = theirs.SaveSwitch(ctx, Switch{Serving: blue})
		must(t, err)
		wantShapes(t, ours, "ours")
		wantShapes(t, theirs, "theirs")

		// UPSTREAM_URL becomes one of UPSTREAMS.
		record(t, s.Shard("eu", green), "ours")
		wantShapes(t, s.Shard("us", green), "")
		listed, err := s.Shards(ctx)
		must(t, err)
		if len(listed) != 2 || fmt.Sprint(listed[0].URL, listed[1].Name, listed[1].URL, listed[1].Shapes) != fmt.Sprint(blue, "eu", green, 1) {
			t.Errorf("got %+v, want theirs at blue, and eu at green with one shape", listed)
		}
	})
}

func TestAbandonedRecordsExpireByTheirOwnSettings(t *testing.T) {
	pgtest.OnBoth(t, func(t *testing.T, url string) {
		s, ctx := mustOpen(t, url), t.Context()
		live, brief, patient := s.Shard("live", blue), s.Shard("brief", blue), s.Shard("patient", blue)
		for shard, keep := range map[*Shard]time.Duration{live: time.Minute, brief: time.Hour, patient: 3 * time.Hour} {
			record(t, shard, "personal")
			must(t, claimNew(t, shard, green).Finish(ctx))
			must(t, shard.Announce(ctx, Announcement{Expiry: keep, Retention: keep}))
		}
		must(t, live.AddAddress(ctx, green))
		for _, set := range []string{"shapes SET used_at = used_at", "addresses SET used_at = used_at", "runs SET ended_at = ended_at"} {
			mustExec(t, s, `UPDATE gatekeeper.`+set+` - $1`, (2 * time.Hour).Milliseconds())
		}
		record(t, live, "recent")
		must(t, live.Announce(ctx, Announcement{Expiry: time.Minute, Retention: time.Minute}))
		must(t, live.PruneShapes(ctx, 10, time.Minute))
		must(t, live.PruneRuns(ctx, time.Minute))

		wantShapes(t, live, "recent")
		wantShapes(t, s.Shard("live", green), "")
		wantShapes(t, brief, "")
		wantShapes(t, patient, "personal")
		if got := fmt.Sprint(len(summary(t, brief).Runs), len(summary(t, patient).Runs)); got != "0 1" {
			t.Errorf("got %s runs, want 0 and 1", got)
		}
	})
}

func TestUsageAddsUpAndFades(t *testing.T) {
	pgtest.OnBoth(t, func(t *testing.T, url string) {
		s, ctx := mustShard(t, url), t.Context()
		for _, tt := range []struct {
			write       func([]Shape) error
			shape, want Shape
		}{
			{func(b []Shape) error { return s.Record(ctx, b) }, Shape{"a", 5, 1.5}, Shape{"a", 5, 1.5}},
			{func(b []Shape) error { return s.Record(ctx, b) }, Shape{"a", 4, 2.5}, Shape{"a", 5, 4}},
			{func(b []Shape) error { return s.Record(ctx, b) }, Shape{"a", 5 + usageFade, 1}, Shape{"a", 5 + usageFade, 3}},
			{func(b []Shape) error { return s.Import(ctx, b) }, Shape{"a", 1, 2}, Shape{"a", 5 + usageFade, 3}},
		} {
			must(t, tt.write([]Shape{tt.shape}))
			if got := allShapes(t, s)[0]; got != tt.want {
				t.Errorf("after %v: got %v, want %v", tt.shape, got, tt.want)
			}
		}
	})
}
