package middleware_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware"
)

func TestPauseHoldsEveryClass(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		r.get("table=known&offset=-1")
		r.Pause()
		r.Pause()
		calls := []*call{r.start("table=known&offset=-1"), r.start("table=new&offset=-1"), r.start("POST table=known&offset=now")}
		time.Sleep(5 * time.Second)
		r.Resume()
		for _, c := range calls {
			wantOutcome(t, "200", c)
			equal(t, "time", c.took, 5*time.Second)
		}
		equal(t, "changes", fmt.Sprint(r.changes), "[pause pause]")
	})
}

func TestLimitsAndSharesChangeLive(t *testing.T) {
	bubble(t, fixed(2), func(t *testing.T, r *rig) {
		r.upstream.snapshot = time.Second
		r.SetShare(admission.Initial, 0)
		calls := r.crowd(9, "table=t#&offset=-1")
		steps := []struct {
			do   func()
			want int
		}{
			{func() {}, 0},
			{func() { r.SetShare(admission.Initial, 1) }, 1},
			{func() { r.SetShare(admission.Initial, -1) }, 2},
			{func() { equal(t, "error", r.SetLimits(fixed(5).Limits.WithDefaults()), nil) }, 5},
			{func() { equal(t, "refused", r.SetLimits(admission.Limits{Initial: 9}) != nil, true) }, 5},
		}
		for i, step := range steps {
			if step.do(); r.initial().InUse != step.want || r.initial().Limit != step.want {
				t.Errorf("step %d: %+v, want %d in use", i, r.initial(), step.want)
			}
		}
		wantOutcome(t, "200", calls...)
	})
}

func TestEndTakesOnePermitBack(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		r.get("table=t&offset=-1")
		polls := r.crowd(2, "table=t&offset=0_0&handle=t-0&live")
		id := r.Permits()[0].ID
		equal(t, "ended", r.End(id), true)
		wantOutcome(t, "503 existing draining", polls[0])
		equal(t, "a header of the dropped answer", polls[0].Header().Get("Electric-Handle"), "")
		equal(t, "ended again", r.End(id), false)
		wantOutcome(t, "200", polls[1])
	})
}

func TestDryRunCountsAndChangesNothing(t *testing.T) {
	opts := fixed(1)
	opts.DryRun, opts.Limits.MaxWaiters = true, 1
	bubble(t, opts, func(t *testing.T, r *rig) {
		r.upstream.snapshot = time.Second
		calls := append(r.crowd(3, "table=t#&offset=-1"), r.start("table=t0&offset=-1"))
		wantOutcome(t, "200", calls...)
		equal(t, "time", calls[2].took, time.Second)
		equalList(t, "permits", pluck(r, &r.admitted, func(p middleware.Permit) string { return fmt.Sprint(p.Class, " ", p.WouldWait) }),
			"initial false", "initial true", "initial false", "existing true")
		equalList(t, "refusals", pluck(r, &r.refused, func(f middleware.Refusal) string { return fmt.Sprint(f.Reason, " ", f.DryRun) }), "full true")

		poll := r.start("table=unseen&offset=0_0&handle=unseen-0&live")
		equal(t, "initial permits held by a poll", r.initial().InUse, 0)
		wantOutcome(t, "200", poll)
		r.upstream.setIntercept(badGateway)
		equal(t, "status in an outage", r.get("table=unseen&offset=-1").Code, http.StatusBadGateway)
		equal(t, "class once it has answered", r.classes()[6], "existing")
		equal(t, "requests upstream", r.upstream.count(""), 6)
	})
}
