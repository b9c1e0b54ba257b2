package admin

import (
	"maps"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/internal/fleet"
	"github.com/gatekeeper/gatekeeper/middleware"
)

func TestDashboardDialogs(t *testing.T) {
	t.Parallel()
	r := newRig(t, middleware.Options{DryRun: true}, Options{Shards: []Shard{
		{Name: "eu", Quarantine: newPolicy(t, 1), Fleet: func() fleet.Status { return fleet.Status{Name: "sync", Since: time.Now()} }},
		{Name: "us"},
	}})
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	b := openTab(t, server.URL)
	marked := func(want string) {
		t.Helper()
		if got := b.eval(`[...document.querySelectorAll("[aria-invalid=true]"), document.activeElement].map((e) => e.name)`); got != want+","+want {
			t.Errorf("marked and focused are %s, want %s", got, want)
		}
	}

	t.Log("a bad value is named by its label, marked and focused")
	b.click("#limits")
	b.see("#dialog-text", "reaches no other replica")
	b.fill("[name=max_waiters]", "0")
	b.click("#dialog-confirm")
	b.see("#dialog-error", "“Longest queue” is 0")
	marked("max_waiters")
	b.capture("bad-value")
	b.fill("[name=max_waiters]", "500")
	b.fill("[name=table_priorities]", "todos=urgent\n")
	b.see("#dialog-error", "“Table priorities” must be high, normal or low")
	marked("table_priorities")
	b.fill("[name=table_priorities]", "Todos = high")
	b.fill("[name=table_limits]", "events\n")
	b.see("#dialog-error", "“Table limits” needs table=value")
	b.fill("[name=table_limits]", `events=4, "a,b"=2`+"\n")
	b.see("#toast", "on this gate only")

	t.Log("Limits, reopened at once, shows the new values, and can undo them")
	b.click("#limits")
	b.see("#dialog", "Limits of eu")
	if got := b.eval(`["max_waiters", "table_priorities"].map((name) => document.querySelector("[name=" + name + "]").value)`); got != "500,public.todos=high" {
		t.Errorf("the dialog shows %s", got)
	}
	b.fill("[name=table_limits]", "Events=8\n")
	b.see("#events", "limit of events 4 → 8")
	if got := r.gate.Tables(); !maps.Equal(got.Limits, map[string]int{"public.events": 8}) || got.Priorities["public.todos"] != admission.High {
		t.Errorf("the tables are %+v", got)
	}

	b.click("#quarantine-edit")
	b.fill("[name=new_shape_refill_every]", "0s\n")
	b.see("#dialog-error", "“One more shape every” must be above 0")
	marked("new_shape_refill_every")
	b.click("#dialog-cancel")

	t.Log("a pause in a dry run promises nothing, and falls on its own shard")
	b.click("#pause")
	b.see("#dialog-text", "no request will be held")
	b.click("#dialog-confirm")
	b.see("#headline", "Paused, but a dry run holds no request.")
	b.capture("shards")
	b.click(`#shards a[href="#upstream=us"]`)
	b.see("#headline", "Dry run")
	b.see("#pause", "Pause")
	b.see("#shards li:first-child", "paused")
}
