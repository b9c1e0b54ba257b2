package quarantine_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/quarantine"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// advised is the budget that the manual advises.
var advised = quarantine.Options{Limits: quarantine.Limits{Burst: 2}}

// A rig is a gate with a policy, in front of a simulated Electric.
type rig struct {
	t        *testing.T
	policy   *quarantine.Policy
	gate     *middleware.Gate
	electric *sim.Electric
	handler  http.Handler
}

// snapshotOf lets a table's name say what becomes of its snapshot.
func snapshotOf(s sim.Shape) sim.Snapshot {
	kind, _, _ := strings.Cut(s.Table, "_")
	failures := map[string]int{"broken": http.StatusInternalServerError, "unavailable": http.StatusServiceUnavailable}
	return sim.Snapshot{Time: 200 * time.Millisecond, Fail: failures[kind], Reject: kind == "unknown"}
}

// newRig applies the edits to the gate's and the simulator's options.
func newRig(t *testing.T, o quarantine.Options, edits ...func(*middleware.Options, *sim.Options)) *rig {
	r := &rig{t: t, policy: mustNew(t, o)}
	gateOptions := middleware.Options{Policy: r.policy, Client: func(r *http.Request) string { return r.Header.Get("User") }}
	simOptions := sim.Options{SnapshotOf: snapshotOf}
	for _, edit := range edits {
		edit(&gateOptions, &simOptions)
	}
	var err error
	if r.gate, err = middleware.New(gateOptions); err != nil {
		t.Fatal(err)
	}
	r.electric = sim.New(simOptions)
	// A failed shape stays for 10 ms. At this distance it has gone before the next
	// try comes, so each try that passes creates it anew.
	r.handler = r.gate.Handler(sim.Delay(sim.NewBalancer(r.electric), 20*time.Millisecond))
	t.Cleanup(func() {
		if err := r.gate.Drain(context.Background()); err != nil {
			t.Error(err)
		}
		r.electric.Stop()
	})
	return r
}

func mustNew(tb testing.TB, o quarantine.Options) *quarantine.Policy {
	tb.Helper()
	p, err := quarantine.New(o)
	if err != nil {
		tb.Fatal(err)
	}
	return p
}

func (r *rig) send(ctx context.Context, client, table string) *httptest.ResponseRecorder {
	request := httptest.NewRequestWithContext(ctx, http.MethodGet, "/v1/shape?offset=-1&table="+table, nil)
	request.Header.Set("User", client)
	answer := httptest.NewRecorder()
	r.handler.ServeHTTP(answer, request)
	return answer
}

func (r *rig) get(client, table string) int { return r.send(r.t.Context(), client, table).Code }

// want asks once for each status.
func (r *rig) want(client, table string, statuses ...int) {
	r.t.Helper()
	for i, want := range statuses {
		if got := r.get(client, table); got != want {
			r.t.Errorf("try %d of %s for %s: status %d, want %d", i+1, client, table, got, want)
		}
	}
}

// wantNothingSpent must be called with no creation under way.
func (r *rig) wantNothingSpent() {
	r.t.Helper()
	if got := r.policy.Stats()[0]; got.Tracked != 0 || got.Refused != 0 {
		r.t.Errorf("%d budgets are spent and %d requests were refused, want none", got.Tracked, got.Refused)
	}
}

// fail puts one creation to the policy that ends in a 500, and reports whether it
// was let through.
func fail(p *quarantine.Policy, client string) bool {
	settle, ok := p.Admit(middleware.Creation{Client: client, Name: "todos"})
	if settle != nil {
		settle(middleware.Outcome{Status: http.StatusInternalServerError})
	}
	return ok
}
