package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/admin"
	"github.com/gatekeeper/gatekeeper/internal/diagnosis"
	"github.com/gatekeeper/gatekeeper/internal/fleet"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

func TestStatusCommand(t *testing.T) {
	t.Parallel()
	const token = "open-sesame-0123456789"
	other := httptest.NewServer(http.NotFoundHandler())
	defer other.Close()
	gate := gatetest.New(t, "UPSTREAM_URL="+other.URL, "ADMIN_TOKEN="+token, "INITIAL_LIMIT=1234")

	status := func(token string, args ...string) (string, bool) {
		cmd := exec.CommandContext(t.Context(), gatetest.Binary(t), append([]string{"status"}, args...)...)
		cmd.Env = gatetest.Environ("ADMIN_ADDR="+strings.TrimPrefix(gate.AdminURL, "http://"), "ADMIN_TOKEN="+token)
		out, err := cmd.CombinedOutput()
		return string(out), err == nil
	}
	for _, tt := range []struct {
		token, args, want string
		ok                bool
	}{
		{token, "", "All clear", true},
		{token, "--addr " + gate.AdminURL + "/", "1,234 (adaptive: 16)", true},
		{"", "--help", "Usage: gatekeeper status", true},
		{"", "", "set GATEKEEPER_ADMIN_TOKEN", false},
		{token, "--addr " + other.URL, "does not seem to be a gate's admin address", false},
		{token, "--addr ftp://gate", "must be HOST:PORT", false},
		{token, "now", "takes no arguments", false},
	} {
		if got, ok := status(tt.token, strings.Fields(tt.args)...); ok != tt.ok || !strings.Contains(got, tt.want) {
			t.Errorf("status %s: success %v with %q, want %v with %q", tt.args, ok, got, tt.ok, tt.want)
		}
	}

	var r report
	if out, _ := status(token, "--json"); json.Unmarshal([]byte(out), &r) != nil || r.Limits.Initial != 1234 {
		t.Errorf("--json printed %s", out)
	}
	gate.Kill()
	if got, ok := status(token); ok || !strings.Contains(got, "no gate answers") {
		t.Errorf("with no gate: success %v with %q", ok, got)
	}
}

func TestStatusCallsTheAddressThatAGateListensOn(t *testing.T) {
	for addr, want := range map[string]string{
		":8081":                        "http://localhost:8081",
		"0.0.0.0:8081":                 "http://localhost:8081",
		"[::]:8081":                    "http://localhost:8081",
		" gate:8081 ":                  "http://gate:8081",
		"HTTPS://ops.example.com/gate": "https://ops.example.com/gate",
	} {
		if got, err := adminURL(addr); err != nil || got.String() != want {
			t.Errorf("%q: got %v, %v; want %s", addr, got, err, want)
		}
	}
}

func TestStatusListsReplicasAndKeepsNamesInert(t *testing.T) {
	now := time.Now()
	r := report{
		Status: admin.Status{Report: diagnosis.Report{Time: now, Fleet: &fleet.Status{Name: "sync", Since: now.Add(-time.Minute), Replicas: []fleet.Replica{
			{ID: "a", Self: true, Shares: fleet.Shares{Initial: fleet.Share{Held: 20, Demand: 24}}},
			{ID: "b", Lost: true},
		}}}},
		Permits:    admin.Permits{Total: 1, Permits: []admin.Permit{{Table: "todos\x1b[2J\n"}}},
		Quarantine: &admin.Quarantine{Total: 1, Entries: []admin.QuarantineEntry{{Client: "id:ann\t", Until: now.Add(12 * time.Hour)}}},
	}
	var out strings.Builder
	if err := r.print(&out); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"no database for 60 s", "a (this gate)  20 (wants 24)", "b (lost)", `"todos\x1b[2J\n"`, `"id:ann\t"`, "12 h"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the output lacks %q:\n%s", want, &out)
		}
	}
}
