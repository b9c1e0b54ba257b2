package main

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
	"github.com/gatekeeper/gatekeeper/internal/testkit/pgtest"
)

// ask reads a shape through a gate, as a new client.
func ask(t *testing.T, gate *gatetest.Gate, query string, header ...string) {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, gate.URL+"/v1/shape?offset=-1&"+query, nil)
	if err != nil {
		t.Fatal(err)
	}
	if r.Close = true; header != nil {
		r.Header.Set(header[0], header[1])
	}
	resp, err := http.DefaultClient.Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil || resp.StatusCode != http.StatusOK {
		t.Fatalf("%s: got %s, %v", query, resp.Status, err)
	}
}

// expect runs a command, and returns all that it printed.
func expect(t *testing.T, code int, args string, settings ...string) string {
	t.Helper()
	stdout, stderr, got := execute(t, args, settings...)
	if got != code {
		t.Fatalf("%s: got exit %d, want %d\n%s%s", args, got, code, stdout, stderr)
	}
	return stdout + stderr
}

func TestShardsThatShareAStoreAreWarmedWithTheirOwnShapes(t *testing.T) {
	t.Parallel()
	database := pgtest.New(t)
	_, eu := simulate(t, sim.Options{})
	_, us := simulate(t, sim.Options{})
	wantWarmed := func(want, args string, settings ...string) {
		t.Helper()
		var asked atomic.Value
		electric, target := simulate(t, sim.Options{SnapshotOf: func(s sim.Shape) sim.Snapshot {
			asked.Store(s.Table)
			return sim.Snapshot{}
		}})
		expect(t, 0, "warm --target "+target.URL+args, settings...)
		if electric.Stats().Shapes != 1 || asked.Load() != want {
			t.Errorf("%s with %v: warmed %d shapes, the last of %v, want only %s", args, settings, electric.Stats().Shapes, asked.Load(), want)
		}
	}

	// As separate gates.
	state := "STATE_URL=" + database.NewDatabase(t)
	for table, upstream := range map[string]string{"euros": eu.URL, "dollars": us.URL} {
		gate := gatetest.New(t, state, "WARM=record", "UPSTREAM_URL="+upstream)
		ask(t, gate, "table="+table)
		awaitMetric(t, gate, 1, "gatekeeper_warm_shapes")
	}
	mentions(t, expect(t, 1, "warm --target "+eu.URL, state), "choose one with --upstream", eu.URL+" has 1 shape", us.URL+" has 1 shape")
	wantWarmed("euros", "", state, "UPSTREAM_URL="+eu.URL)
	wantWarmed("dollars", " --upstream "+us.URL+"/", state)

	// In one process, and in a fleet.
	state, shards := "STATE_URL="+database.NewDatabase(t), []string{"UPSTREAMS=eu=" + eu.URL + ",us=" + us.URL, "ROUTE_BY=param:region"}
	gate := gatetest.New(t, append(shards, state, "WARM=record", "FLEET=sync", "INITIAL_LIMIT=40")...)
	ask(t, gate, "region=eu&table=euros")
	ask(t, gate, "region=us&table=dollars")
	for _, name := range []string{"upstream=eu", "upstream=us"} {
		awaitMetric(t, gate, 1, "gatekeeper_warm_shapes", name)
		awaitMetric(t, gate, 40, "gatekeeper_permit_limit", "class=initial", name)
	}
	mentions(t, expect(t, 1, "warm --target "+eu.URL, append(shards, state)...), "as in --upstream eu")
	mentions(t, expect(t, 1, "warm --upstream asia --target "+eu.URL, state), `a shard named "asia"`, "eu ("+eu.URL+") has 1 shape")
	wantWarmed("euros", " --upstream EU", append(shards, state)...)
	wantWarmed("dollars", " --upstream us", state)
}

func TestAllOfTheStoreWorksBehindPgBouncer(t *testing.T) {
	t.Parallel()
	state := "STATE_URL=" + pgtest.New(t).Bouncer()
	_, blue := simulate(t, sim.Options{})
	settings := []string{state, "UPSTREAM_URL=" + blue.URL, "WARM=record", "FLEET=sync", "INITIAL_LIMIT=40"}
	gates := []*gatetest.Gate{gatetest.New(t, settings...), gatetest.New(t, settings...)}
	if _, err := gates[0].Admin(t.Context(), http.MethodPatch, "/api/limits", `{"initial":50}`); err != nil {
		t.Fatal(err)
	}
	for i, table := range sim.Tables(10) {
		ask(t, gates[i%2], "table="+table)
	}
	for _, gate := range gates {
		awaitMetric(t, gate, 25, "gatekeeper_permit_limit", "class=initial")
		awaitMetric(t, gate, 10, "gatekeeper_warm_shapes")
	}
	_, green := simulate(t, sim.Options{SnapshotOf: func(s sim.Shape) sim.Snapshot { return sim.Snapshot{Reject: s.Table == "t0"} }})
	mentions(t, expect(t, 1, "warm --target "+green.URL, state), "not warm: 1 of 10 shapes", "invalid table")
	mentions(t, expect(t, 0, "shapes forget --table t0", state), "Forgot 1 shape.")
	mentions(t, expect(t, 0, "warm --target "+green.URL, state), "Warmed 9 shapes")
	for _, gate := range gates {
		if log := gate.Log(); strings.Contains(log, "SQLSTATE") {
			t.Errorf("the database refused a statement:\n%s", log)
		}
	}
}

// The old primary keeps its sessions, as when it is fenced or demoted in place.
func TestGateFollowsAFailoverOfItsDatabase(t *testing.T) {
	t.Parallel()
	old, promoted := pgtest.New(t), pgtest.New(t)
	_, server := simulate(t, sim.Options{})
	state := "STATE_URL=" + strings.Replace(old.URL(), old.Addr(), old.Addr()+","+promoted.Addr(), 1)
	gate := gatetest.New(t, state, "UPSTREAM_URL="+server.URL, "WARM=record", "FLEET=sync", "INITIAL_LIMIT=40")
	ask(t, gate, "table=before")
	awaitMetric(t, gate, 1, "gatekeeper_warm_shapes")

	tamper(t, old.URL(), `ALTER SYSTEM SET default_transaction_read_only = on`)
	tamper(t, old.URL(), `SELECT pg_reload_conf()`)
	other := gatetest.New(t, "STATE_URL="+promoted.URL(), "UPSTREAM_URL="+server.URL, "WARM=record", "FLEET=sync", "INITIAL_LIMIT=40")
	awaitMetric(t, other, 20, "gatekeeper_permit_limit", "class=initial")
	awaitMetric(t, gate, 1, "gatekeeper_fleet_connected")
	ask(t, gate, "table=after")
	gatetest.Eventually(t, func() error {
		if listed := expect(t, 0, "shapes list", "STATE_URL="+promoted.URL()); !strings.Contains(listed, `"after"`) {
			return errors.New("the new primary has only " + listed)
		}
		return nil
	})
}
