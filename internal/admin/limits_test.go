package admin

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware"
)

func TestPatchChangesOnlyTheLimitsItNames(t *testing.T) {
	r := newRig(t, middleware.Options{}, Options{})
	r.expect("PATCH /api/limits", `{"initial":50,"existing":20000}`, http.StatusOK, `"initial":50`)
	r.expect("PATCH /api/limits", `{"MAX_WAIT": "1M 30s"}`, http.StatusOK, `"max_wait":"1m30s"`)

	want := admission.DefaultLimits()
	want.Initial, want.Existing, want.MaxWait = 50, 20_000, 90*time.Second
	if got := r.gate.Limits(); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	r.expect("GET /api/status", "", http.StatusOK, "Limits: existing 10000 → 20000, initial 300 → 50")
	r.expectLogged(`action=set_limits remote_addr=192.0.2.1:1234 patch="{\"initial\":50`)
}

func TestPatchChangesOnlyTheTablesItNames(t *testing.T) {
	r := newRig(t, middleware.Options{}, Options{})
	r.expect("PATCH /api/limits", `{"table_limits":{"Events":4,"app.audit":2},"table_priorities":{"todos":"HIGH"}}`, http.StatusOK,
		`"table_limits":{"app.audit":2,"public.events":4},"table_priorities":{"public.todos":"high"}`)
	r.expect("PATCH /api/limits", `{"table_limits":{"events":null,"notes":1}}`, http.StatusOK,
		`"table_limits":{"app.audit":2,"public.notes":1},"table_priorities":{"public.todos":"high"}`)
	r.expect("GET /api/status", "", http.StatusOK, "Limits: limit of events 4 → none, limit of notes none → 1")
}

var badPatches = map[string]string{
	``:                                      "JSON object",
	`{}`:                                    "JSON object",
	`null`:                                  "JSON object",
	`[1]`:                                   "JSON object",
	`{"initial":5} trailing`:                "JSON object",
	`{"existing":5,"initial":0}`:            "initial is 0: must be from 1",
	`{"existing":5,"initial_min":0}`:        "initial_min is 0",
	`{"existing":5,"first":5}`:              "use existing, initial, initial_min",
	`{"initial":"5"}`:                       "initial must be a whole number",
	`{"initial":1.5}`:                       "initial must be a whole number",
	`{"initial":null}`:                      "initial must be a whole number",
	`{"initial":1e30}`:                      "initial must be a whole number",
	`{"max_wait":20}`:                       "max_wait must be a duration",
	`{"max_wait":"soon"}`:                   "max_wait must be a duration",
	`{"existing":5,"table_limits":{"a":0}}`: "table_limits: limit of table",
	`{"initial":0,"table_limits":{"a":1}}`:  "initial is 0",
	`{"table_limits":"a=1"}`:                "table_limits must be a whole number for each",
	`{"table_priorities":{"a":"urgent"}}`:   "high, normal or low",
	`{"max_wait":"-1s"}`:                    "max_wait is -1s",

	`{"initial":5}` + strings.Repeat(" ", maxBodyBytes): "at most 4096 bytes",
}

func TestBadPatchChangesNothing(t *testing.T) {
	r := newRig(t, middleware.Options{}, Options{})
	for body, message := range badPatches {
		r.expect("PATCH /api/limits", body, http.StatusBadRequest, message)
	}
	if got := r.gate.Limits(); got != admission.DefaultLimits() || len(r.gate.Tables().Limits) > 0 || r.log.Len() > 0 {
		t.Errorf("the limits are %+v and the log is %q, want no change", got, &r.log)
	}
}

func FuzzPatchIsWholeOrNothing(f *testing.F) {
	f.Add(`{"initial":50,"max_wait":"0s"}`)
	for body := range badPatches {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		r := newRig(t, middleware.Options{}, Options{})
		code, limits := r.call("PATCH /api/limits", body).Code, r.gate.Limits()
		accepted := code == http.StatusOK && limits.Validate() == nil
		refused := code == http.StatusBadRequest && limits == admission.DefaultLimits()
		if !accepted && !refused {
			t.Errorf("got %d, and the limits %+v", code, limits)
		}
	})
}
