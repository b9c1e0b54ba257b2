package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gatekeeper/gatekeeper/internal/testkit/pgtest"
)

func readSwitch(t *testing.T, s *Shard) (Switch, []Replica) {
	t.Helper()
	record, replicas, err := s.Switch(t.Context())
	must(t, err)
	return record, replicas
}

func TestOneOfManySavesWins(t *testing.T) {
	pgtest.OnBoth(t, func(t *testing.T, url string) {
		var (
			saving sync.WaitGroup
			won    atomic.Int32
		)
		want := Switch{Serving: blue, From: blue, To: green, Phase: "warming", Detail: json.RawMessage(`{"é": "it's $1"}`)}
		for range 4 {
			s := mustShard(t, url)
			saving.Go(func() {
				if _, err := s.SaveSwitch(t.Context(), want); err == nil {
					won.Add(1)
				} else if !errors.Is(err, ErrConflict) {
					t.Error(err)
				}
			})
		}
		saving.Wait()
		want.Version = 1
		if got, _ := readSwitch(t, mustShard(t, url)); won.Load() != 1 || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v after %d saves, want %+v after one", got, won.Load(), want)
		}
	})
}

func TestSwitchLastsUntilTheConfiguredURLChanges(t *testing.T) {
	pgtest.OnBoth(t, func(t *testing.T, url string) {
		s, ctx := mustOpen(t, url), t.Context()
		before, after := s.Shard("", blue), s.Shard("", green)
		_, err := before.SaveSwitch(ctx, Switch{Serving: green})
		must(t, err)
		must(t, before.Report(ctx, Replica{ID: "old"}))

		if got, _ := readSwitch(t, after); got.Version != 0 {
			t.Errorf("a gate with the new URL got %+v, want no record", got)
		}
		if got, _ := readSwitch(t, before); got.Serving != green {
			t.Errorf("in mid-rollout, a gate with the old URL got %+v, want green", got)
		}
		must(t, before.Leave(ctx, "old"))
		readSwitch(t, after)
		if got, _ := readSwitch(t, before); got.Version != 0 {
			t.Errorf("a gate that is set back to the old URL got %+v, want no record", got)
		}
		if next, err := after.SaveSwitch(ctx, Switch{Serving: green}); err != nil || next.Version != 2 {
			t.Errorf("got %+v, %v, want a version that no replica has acknowledged", next, err)
		}
	})
}

func TestReplicaIsLostThenUnlisted(t *testing.T) {
	pgtest.OnBoth(t, func(t *testing.T, url string) {
		s, ctx := mustShard(t, url), t.Context()
		want := func(want string) {
			t.Helper()
			var got string
			_, replicas := readSwitch(t, s)
			for _, r := range replicas {
				got += fmt.Sprintf("[%s %d %s %s %t]", r.ID, r.Version, r.Progress, r.Configured, r.Lost)
			}
			if got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
		must(t, s.store.Shard("other", green).Report(ctx, Replica{ID: "stranger"}))
		must(t, s.Report(ctx, Replica{ID: "a", Version: 3}))
		must(t, s.Report(ctx, Replica{ID: "a", Version: 2, Progress: json.RawMessage(`7`)}))
		want("[a 3 7 http://blue false]")
		mustExec(t, s.store, `UPDATE gatekeeper.replicas SET reported_at = reported_at - $1 - 1`, ReplicaLease.Milliseconds())
		want("[a 3 7 http://blue true]")
		mustExec(t, s.store, `UPDATE gatekeeper.replicas SET reported_at = reported_at - $1`, replicaListed.Milliseconds())
		want("")
	})
}
