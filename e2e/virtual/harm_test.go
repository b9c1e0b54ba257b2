package virtual

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/sim/harm"
	"github.com/gatekeeper/gatekeeper/internal/testkit/servicetest"
)

func TestSparedClientsAreNoWorseOffThanWithNoGate(t *testing.T) {
	for _, s := range harm.Disturbances(harm.Scale(*scale)) {
		atEachDistance(t, s.Name, s, func(t *testing.T, c trial) {
			if s.Name == "downloads" {
				skipUnderRace(t)
			}
			direct, got := c.compare(t)
			switch s.Name {
			case "subqueries":
				atMost(t, "failed snapshots", got.Failed, 0)
				atMost(t, "epochs", got.epochs, 1)
			case "hanging":
				atMost(t, "epochs", got.epochs, 1)
			case "failing":
				// The read that finds a shape gone starts it again, with a stale handle but under a permit.
				atMost(t, "epochs", got.epochs, 0)
				atMost(t, "snapshots pending at once", got.PeakPending, admission.DefaultLimits().InitialMin)
			case "cuts":
				atMost(t, "the p99 of the time to sync", got.P99, harm.Allowance(direct.P99, c.roundTrip))
				fallthrough
			default:
				atMost(t, "epochs", got.epochs, 0)
				atMost(t, "creations outside the limit", got.Unawaited, 0)
			}
		})
	}
}

func TestFewCreationsEscapeHoweverShapesAreLost(t *testing.T) {
	// Fewer shapes could all escape within the bound.
	for _, s := range harm.Losses(harm.Scale(max(*scale, sized(0.25, 0.06)))) {
		atEachDistance(t, s.Name, s, func(t *testing.T, c trial) {
			got := c.gated(t)
			c.expectFewEscapes(t, got)
			atMost(t, "failed snapshots", got.Failed, 0)
			atMost(t, "snapshots", got.Started, len(s.Groups[0].Shapes))
			atMost(t, "the last client's time to recover", got.Recovery, harm.Allowance(s.Floor(), c.roundTrip))
		})
	}
}

func (c trial) expectFewEscapes(t *testing.T, got outcome) {
	t.Helper()
	bound := harm.MayEscape(c.Scenario, c.roundTrip)
	atMost(t, "creations outside the limit", got.Unawaited, bound)
	atMost(t, "snapshots pending at once", got.PeakPending, admission.DefaultLimits().Initial+bound)
}

func TestATableThatHangsDoesNotTakeThePoolInARestart(t *testing.T) {
	atEachDistance(t, "clog", harm.Clog(), func(t *testing.T, c trial) {
		atMost(t, "the last client's time to recover", c.gated(t).Recovery, harm.HangTime)
	})
}

func TestNoClientIsSentBackAndForthBetweenTwoInstances(t *testing.T) {
	skipUnderRace(t)
	atEachDistance(t, "overlap", harm.Named("overlap", 1), func(t *testing.T, c trial) {
		got := c.gated(t)
		atMost(t, "refetches", got.Refetches, got.Clients*13/10)
	})
	atEachDistance(t, "sticky", harm.Named("sticky", 1), func(t *testing.T, c trial) {
		_, got := c.compare(t)
		atMost(t, "refetches", got.Refetches, 0)
		atMost(t, "epochs", got.epochs, 1)
	})
}

func TestSnapshotsThatAllFailStayWithinTheLimit(t *testing.T) {
	const limit = 4
	failing := harm.Scenario{Gentle: true, Lasts: 40 * time.Second, Groups: []harm.Group{{
		Shapes: sim.Shapes("t", 40), Start: harm.Dead, Fate: harm.Abandoned,
		Snapshot: sim.Snapshot{Time: 250 * time.Millisecond, Fail: http.StatusServiceUnavailable},
	}}}
	atEachDistance(t, "dead handles", failing, func(t *testing.T, c trial) {
		c.settings = []string{fmt.Sprint("INITIAL_LIMIT=", limit), fmt.Sprint("INITIAL_LIMIT_MIN=", limit)}
		got := c.gated(t)
		atMost(t, "snapshots pending at once", got.PeakPending, limit)
		atMost(t, "epochs", got.epochs, 0)
		if got.Started < 40 {
			t.Errorf("only %d snapshots were tried", got.Started)
		}
	})
}

func TestNewSubscribersDoNotQueueBehindParkedPolls(t *testing.T) {
	limit := int(float64(admission.DefaultLimits().Existing) * *scale / 2)
	crowded := harm.Scenario{Gentle: true, Electric: sim.Options{ExistingLimit: 2 * limit}, Groups: []harm.Group{
		{Shapes: sim.Shapes("parked", limit*12/10), Start: harm.Resuming, Fate: harm.Abandoned},
		{Shapes: sim.Shapes("old", 10), Start: harm.Joining, Join: 10 * time.Second},
		{Shapes: sim.Shapes("new", 10), Start: harm.Creating, Join: 10 * time.Second},
	}}
	atEachDistance(t, "over the limit", crowded, func(t *testing.T, c trial) {
		c.settings = []string{fmt.Sprint("EXISTING_LIMIT=", limit)}
		c.compare(t)
	})
}

func TestSlowReadersAreNeverCut(t *testing.T) {
	skipUnderRace(t)
	// Each download lasts twice the stall timeout.
	slow := harm.Scenario{Gentle: true, Groups: []harm.Group{
		{Shapes: sim.Shapes("large", 10), Start: harm.Creating, Snapshot: sim.Snapshot{Bytes: 2 << 20}, Rate: 32 << 10},
	}}
	trial{Scenario: slow}.compare(t)
}

func TestPreflightsRideOutAnOutage(t *testing.T) {
	onNetwork(t, func(t *testing.T, network *sim.Network) {
		upstream := serve(t, network, sim.New(sim.Options{}), 50*time.Millisecond)
		gate := servicetest.Start(t, network, "UPSTREAM_URL="+upstream.URL)
		upstream.Close()
		var outage sync.WaitGroup
		defer outage.Wait()
		outage.Go(func() {
			time.Sleep(2 * time.Second)
			if err := upstream.Start(sim.StorageKept); err != nil {
				t.Error(err)
			}
		})

		preflight, err := http.NewRequest(http.MethodOptions, gate.URL+"/v1/shape?table=a&offset=-1", nil)
		must(t, err)
		preflight.Header.Set("Origin", "https://app.example")
		res, err := (&http.Transport{DialContext: network.Dial, DisableKeepAlives: true}).RoundTrip(preflight)
		must(t, err)
		defer res.Body.Close()
		if origin := res.Header.Get("Access-Control-Allow-Origin"); res.StatusCode != http.StatusNoContent || origin != "https://app.example" {
			t.Errorf("got %d for the origin %q, want 204 for the one that asked", res.StatusCode, origin)
		}
	})
}
