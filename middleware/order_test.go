package middleware_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware"
)

func from(client int) func(*http.Request) {
	return func(r *http.Request) { r.RemoteAddr = fmt.Sprintf("192.0.2.%d:1", client) }
}

// served lists the tables in the order in which they were admitted as creations.
func (r *rig) served() (tables []string) {
	for _, p := range pluck(r, &r.admitted, func(p middleware.Permit) middleware.Permit { return p }) {
		if p.Class == admission.Initial {
			tables = append(tables, p.Name)
		}
	}
	return tables
}

func TestARejectedLeaderCostsAModestClientNothing(t *testing.T) {
	bubble(t, fixed(1), func(t *testing.T, r *rig) {
		r.upstream.snapshot = time.Second
		leader := r.start("table=wanted&offset=-1&secret=wrong", from(2))
		greedy := append(r.crowd(50, "table=t#&offset=-1"), r.start("table=wanted&offset=-1"))
		modest := r.get("table=wanted&offset=-1", from(3))
		wantOutcome(t, "401", leader)
		if wantOutcome(t, "200", modest); modest.took > 2010*time.Millisecond {
			t.Errorf("the modest client took %v, want two snapshots' time", modest.took)
		}
		slowest(greedy)
	})
}

func TestPriorityComesFromATrustedHeaderAndThenFromTheTable(t *testing.T) {
	opts := fixed(1)
	opts.Tables.Priorities = map[string]admission.Priority{"Urgent": admission.High, "public.audit": admission.Low}
	opts.Priority, _ = middleware.PriorityHeader("x-priority", []netip.Prefix{netip.MustParsePrefix("192.0.2.9/32")})
	bubble(t, opts, func(t *testing.T, r *rig) {
		r.upstream.snapshot = time.Second
		slowest([]*call{
			r.start("table=first&offset=-1"),
			r.start("table=audit&offset=-1", from(2)),
			r.start("table=claimed&offset=-1", from(3), header("X-Priority", "high")),
			r.start("table=URGENT&offset=-1", from(4)),
		})
		equalList(t, "order", r.served(), "first", "URGENT", "claimed", "audit")

		slowest([]*call{
			r.start("table=second&offset=-1"),
			r.start("table=plain&offset=-1", from(2)),
			r.start("table=audit&where=a&offset=-1", from(9), header("X-Priority", " High")),
		})
		equalList(t, "order", r.served()[4:], "second", "audit", "plain")
	})
}

func TestFollowersCountInTheOrderWhereverTheyWait(t *testing.T) {
	bubble(t, fixed(1), func(t *testing.T, r *rig) {
		r.upstream.snapshot = time.Second
		var party middleware.Party
		calls := []*call{
			r.start("table=first&offset=-1"),
			r.start("table=lonely&offset=-1", from(2)),
			r.start("table=followed&offset=-1", from(3)), r.start("table=followed&offset=-1", from(4)),
			r.start("table=shared&offset=-1", from(5), func(req *http.Request) { *req = *req.WithContext(party.Lead(req.Context())) }),
		}
		for client := range 5 {
			follower := httptest.NewRequest(http.MethodGet, "/", nil)
			from(10 + client)(follower)
			defer party.Join(follower)()
		}
		slowest(calls)
		equalList(t, "order", r.served(), "first", "shared", "followed", "lonely")
		equal(t, "the party's gate", party.Trip().Gate, r.Gate)
	})
}

func TestATablesLimitHoldsUntilItsSnapshotHasEnded(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		equal(t, "error", r.SetTables(admission.Tables{Limits: map[string]int{"Events": 2}}), nil)
		equal(t, "limit", r.Tables().Limits["public.events"], 2)
		r.upstream.setIntercept(func(_ http.ResponseWriter, req *http.Request) bool {
			return strings.Contains(req.URL.RawQuery, "offset=0_0") && sleep(req, 6*time.Second)
		})
		calls := r.crowd(6, "table=events&where=#&offset=-1")
		equal(t, "time for another table", r.get("table=todos&offset=-1").took, 0)
		wantOutcome(t, "200", calls...)
		equal(t, "time until the last could start", slowest(calls), 12*time.Second)
	})
}

func TestADoubtDoesNotKeepATablesPlaceForGood(t *testing.T) {
	bubble(t, middleware.Options{Tables: admission.Tables{Limits: map[string]int{"events": 1}}}, func(t *testing.T, r *rig) {
		r.upstream.with(func() { r.upstream.snapshot = 2 * time.Second })
		first := r.start("table=events&where=1&offset=-1")
		time.Sleep(time.Second)
		r.StartEpoch("test")
		wantOutcome(t, "200", first)
		wantOutcome(t, "200", r.get("table=events&where=2&offset=-1"))
	})
}

func TestTablesThatCannotBeMeantAreRefused(t *testing.T) {
	for _, limits := range []map[string]int{{"a": 0}, {"a": 1, "public.A": 2}} {
		if _, err := middleware.New(middleware.Options{Tables: admission.Tables{Limits: limits}}); err == nil {
			t.Errorf("limits %v were accepted", limits)
		}
	}
}
