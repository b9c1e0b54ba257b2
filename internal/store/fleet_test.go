package store

import (
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/fleet"
	"github.com/gatekeeper/gatekeeper/internal/testkit/pgtest"
)

func mustFleet(t *testing.T, s *Store, name string) *Fleet {
	t.Helper()
	f, err := s.Shard("", blue).Fleet(name)
	must(t, err)
	return f
}

func mustRead(t *testing.T, f *Fleet) fleet.View {
	t.Helper()
	view, err := f.Read(t.Context())
	must(t, err)
	return view
}

func TestFleetNeedsPostgres(t *testing.T) {
	if _, err := mustOpen(t, "sqlite:"+filepath.Join(t.TempDir(), "gate.db")).Shard("", blue).Fleet("eu"); err == nil {
		t.Error("a fleet opened on SQLite")
	}
}

func TestFleet(t *testing.T) {
	t.Parallel()
	s := mustOpen(t, pgtest.New(t).URL())
	ctx := t.Context()
	shares := fleet.Shares{Initial: fleet.Share{Held: 1, Demand: 2, Total: 3, Turn: 1 << 52}, Subset: fleet.Share{Held: 5}}
	wantReplicas := func(t *testing.T, f *Fleet, want ...fleet.Replica) {
		t.Helper()
		if got := mustRead(t, f).Replicas; !slices.EqualFunc(got, want, func(a, b fleet.Replica) bool { return reflect.DeepEqual(a, b) }) {
			t.Errorf("replicas = %+v, want %+v", got, want)
		}
	}

	t.Run("a late write does not undo a newer one", func(t *testing.T) {
		f := mustFleet(t, s, "it's; late")
		must(t, f.Renew(ctx, fleet.Lease{ID: "a", Sequence: 1, For: time.Hour}))
		must(t, f.Renew(ctx, fleet.Lease{ID: "a", Sequence: 3, For: time.Hour, Shares: shares}))
		must(t, f.Renew(ctx, fleet.Lease{ID: "a", Sequence: 2, For: time.Hour}))
		wantReplicas(t, f, fleet.Replica{ID: "a", Shares: shares})
		wantReplicas(t, mustFleet(t, s, "another"))
		must(t, f.Leave(ctx, "a"))
		wantReplicas(t, f)
	})

	t.Run("a replica is lost, then unlisted, then swept", func(t *testing.T) {
		f := mustFleet(t, s, "lapsing")
		must(t, f.Renew(ctx, fleet.Lease{ID: "a", Sequence: 1, For: -time.Second}))
		must(t, f.Renew(ctx, fleet.Lease{ID: "b", Sequence: 1, For: -fleet.LostFor}))
		wantReplicas(t, f, fleet.Replica{ID: "a", Lost: true})
		must(t, mustFleet(t, s, "lapsing").Renew(ctx, fleet.Lease{ID: "c", Sequence: 1, For: time.Hour}))
		var rows int
		must(t, s.reserved.QueryRowContext(ctx, `SELECT count(*) FROM gatekeeper.fleet_replicas WHERE fleet = 'lapsing'`).Scan(&rows))
		if rows != 2 {
			t.Errorf("%d rows are left, want 2", rows)
		}
	})

	t.Run("each shard has its own", func(t *testing.T) {
		eu, err := s.Shard("eu", blue).Fleet("sharded")
		must(t, err)
		tables := fleet.Shares{Tables: map[string]fleet.Share{`public."it's"`: {Held: 1, Total: 4}}}
		must(t, eu.Renew(ctx, fleet.Lease{ID: "a", Sequence: 1, For: time.Hour, Shares: tables}))
		must(t, eu.AnnounceEpoch(ctx, time.Now()))
		must(t, eu.AnnounceLimits(ctx, map[string]*fleet.Override{"initial": {Value: 1}}))
		wantReplicas(t, eu, fleet.Replica{ID: "a", Shares: tables})
		for _, name := range []string{"us", ""} {
			other, err := s.Shard(name, blue).Fleet("sharded")
			must(t, err)
			if view := mustRead(t, other); !view.Epoch.IsZero() || len(view.Limits)+len(view.Replicas) > 0 {
				t.Errorf("shard %q has %+v, want nothing", name, view)
			}
		}
	})

	t.Run("the epoch only moves forward", func(t *testing.T) {
		f := mustFleet(t, s, "epochs")
		view := mustRead(t, f)
		if !view.Epoch.IsZero() {
			t.Errorf("a new fleet has an epoch at %v", view.Epoch)
		}
		must(t, f.AnnounceEpoch(ctx, view.Now))
		must(t, f.AnnounceEpoch(ctx, view.Now.Add(-time.Second)))
		if got := mustRead(t, f).Epoch; !got.Equal(view.Now) {
			t.Errorf("epoch = %v, want %v", got, view.Now)
		}
	})

	t.Run("limits change one by one", func(t *testing.T) {
		f := mustFleet(t, s, "limits")
		must(t, f.AnnounceLimits(ctx, map[string]*fleet.Override{"initial": {Value: 1}, "subset": {Value: 2, Setting: 3}, "existing": nil}))
		must(t, f.AnnounceLimits(ctx, map[string]*fleet.Override{"initial": nil, "max_wait": {Setting: 4}}))
		want := map[string]fleet.Override{"subset": {Value: 2, Setting: 3}, "max_wait": {Setting: 4}}
		if got := mustRead(t, f).Limits; !maps.Equal(got, want) {
			t.Errorf("limits = %v, want %v", got, want)
		}
	})

	// Rows outlive a release, and a rolling upgrade has two versions share them.
	t.Run("the stored format is read", func(t *testing.T) {
		_, err := s.reserved.ExecContext(ctx, `
			INSERT INTO gatekeeper.fleets VALUES ('stored', NULL, '{"initial": {"value": 50, "setting": 300}}');
			INSERT INTO gatekeeper.fleet_replicas VALUES ('stored', 'a', 1, 'infinity',
				'{"initial": {"held": 1, "demand": 2, "total": 3, "turn": 4503599627370496}, "subset": {"held": 5}}')`)
		must(t, err)
		f := mustFleet(t, s, "stored")
		wantReplicas(t, f, fleet.Replica{ID: "a", Shares: shares})
		if got, want := mustRead(t, f).Limits["initial"], (fleet.Override{Value: 50, Setting: 300}); got != want {
			t.Errorf("override = %v, want %v", got, want)
		}
	})
}

// BenchmarkFleet times the two statements of a round, in a fleet of 100.
func BenchmarkFleet(b *testing.B) {
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	s, err := Open(b.Context(), pgtest.New(b).URL())
	check(err)
	defer s.Close()
	f, err := s.Shard("", blue).Fleet("large")
	check(err)
	share := fleet.Share{Held: 3, Demand: 100, Total: 300, Turn: time.Now().UnixMicro()}
	lease := fleet.Lease{For: time.Hour, Shares: fleet.Shares{Initial: share, Subset: share}}
	renew := func() {
		lease.Sequence++
		lease.ID = "gatekeeper-7d9f8b6c5-x2x4k-" + strconv.FormatInt(lease.Sequence%100, 10)
		check(f.Renew(b.Context(), lease))
	}
	for range 100 {
		renew()
	}
	b.Run("read", func(b *testing.B) {
		for b.Loop() {
			_, err := f.Read(b.Context())
			check(err)
		}
	})
	b.Run("renew", func(b *testing.B) {
		for b.Loop() {
			renew()
		}
	})
}
