package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

func switchStore(t *testing.T) string {
	return "STATE_URL=sqlite:" + filepath.Join(t.TempDir(), "state.db")
}

func TestSwitchNeedsNoStoreAndNoSecret(t *testing.T) {
	t.Parallel()
	s := newSwitchStack(t, 1)
	crowd := s.follow(50)
	popular := s.blue.SeedShapes(sim.Shapes("todos", 5)...)
	crowd.Add(slices.Repeat(popular, 10)...) // they share polls
	gatetest.Eventually(t, func() error {
		if n := metric(t, s.gate(0), "gatekeeper_collapse_followers"); n != 50 {
			return fmt.Errorf("%d followers", n)
		}
		return nil
	})
	s.command("--to", " "+strings.ToUpper(s.green.server.URL)+"/ ").
		ends(0, "Warming", s.blue.server.URL+" may be stopped", "Set GATEKEEPER_UPSTREAM_URL to "+s.green.server.URL)
	c := popular[0]
	c.Table = define(c.Shape)
	subset := newUser(t, s.url, switchSecret).send(t.Context(), http.MethodPost, resume(c), `{"where":"id = 1"}`)
	expect(t, "the handle of a late subset", subset.handle(), c.Handle)
	s.blue.server.Close()
	s.expectOn(s.green, crowd, 1)
	expect(t, "errors", crowd.Stats().Errors, 0)
	expect(t, "the secret is in the log", strings.Contains(s.gate(0).Log(), switchSecret), false)
}

func TestSwitchRefusalsAndAbortsTouchNoClient(t *testing.T) {
	t.Parallel()
	s := newSwitchStack(t, 1)
	crowd := s.follow(20)
	closed := newSwitchInstance(t, s.blue.Sibling())
	closed.server.Close()

	s.command().ends(1, "--to URL")
	s.command("--abort").ends(1, "no switch is under way")
	if out := s.command("--to", "http://user:hunter2@127.0.0.1:1").ends(1, "the target must be"); strings.Contains(out, "hunter2") {
		t.Errorf("the password is shown: %s", out)
	}
	s.to(s.blue).ends(1, "already")
	s.to(closed).ends(1, "does not answer", "What to do")
	s.command("--to", s.gate(0).URL).ends(1, "this gate itself")
	s.command("--to", s.url).ends(1, "leads back to it")
	s.to(newSwitchInstance(t, sim.New(sim.Options{Secret: "other"}))).ends(1, "rejects credentials", "ELECTRIC_SECRET")

	body := strings.NewReader(`{"to":"` + s.green.server.URL + `"}`)
	resp, err := http.Post(s.gate(0).AdminURL+"/api/switch", "application/json", body)
	must(t, err)
	resp.Body.Close()
	expect(t, "a call without the token", resp.StatusCode, http.StatusUnauthorized)
	expect(t, "requests to its target", s.green.Stats().Requests, 0)

	s.green.Freeze()
	command := s.to(s.green)
	must(t, s.green.Await(patience(t), func(stats sim.Stats) bool { return stats.Pending > 0 }))
	s.to(closed).ends(1, "is under way")
	must(t, command.Process.Signal(os.Interrupt))
	command.ends(1, "nothing has changed")
	s.green.Thaw()

	s.expectOn(s.blue, crowd, 0)
	expect(t, "errors", crowd.Stats().Errors, 0)
}

func TestSwitchWithSharedStorageCostsNoRefetch(t *testing.T) {
	t.Parallel()
	s := newSwitchStack(t, 1, switchStore(t))
	crowd := s.follow(20)
	successor := newSwitchInstance(t, s.blue.Successor(200*time.Millisecond))
	s.to(successor).ends(0, "Stop "+s.blue.server.URL+" now")
	s.expectOn(s.blue, crowd, 0)

	s.crash(0)
	s.awaitPhase(0, "standby")
	s.expectOn(s.blue, crowd, 0)
	crowd.Mark()
	s.blue.server.Close()
	expect(t, "the upstream", s.awaitPhase(0, "done"), successor.server.URL)
	s.expectOn(successor, crowd, 0)
	expect(t, "errors", crowd.Stats().Errors, 0)
}

func TestSwitchLastsUntilTheSettingChanges(t *testing.T) {
	t.Parallel()
	s := newSwitchStack(t, 1, switchStore(t))
	crowd := s.follow(20)
	if out := s.to(s.green).ends(0); strings.Contains(out, "Set GATEKEEPER") {
		t.Errorf("with a store the command names a setting:\n%s", out)
	}
	s.crash(0)
	expect(t, "the upstream after a restart", s.awaitPhase(0, "done"), s.green.server.URL)
	s.expectOn(s.green, crowd, 1)

	third := newSwitchInstance(t, s.blue.Sibling())
	s.crash(0, "UPSTREAM_URL="+third.server.URL)
	expect(t, "the upstream after a change of the setting", s.awaitPhase(0, "idle"), third.server.URL)
}

func TestSwitchWarmsTheShapesOfAbsentClients(t *testing.T) {
	t.Parallel()
	s := newSwitchStack(t, 1, switchStore(t), "WARM=record")
	expectStatus(t, "a visit", http.StatusOK, newUser(t, s.url, switchSecret).get("offset=-1&table=away"))
	must(t, s.gate(0).Stop(patience(t))) // which writes the record
	s.crash(0)
	s.follow(5)
	s.to(s.green).ends(0)
	expect(t, "the absent client's shape is warm", s.green.Ready("away"), true)
}

func TestSwitchMovesAFleetThroughACrash(t *testing.T) {
	t.Parallel()
	s := newSwitchStack(t, 3)
	crowd := s.follow(300)
	command := s.to(s.green)
	must(t, crowd.Await(patience(t), func(stats sim.CrowdStats) bool { return stats.Refetches > 0 }))
	s.crash(1)
	command.ends(0, "may be stopped")
	s.blue.server.Close()
	for i := range 3 {
		expect(t, "a replica's upstream", s.awaitPhase(i, "done"), s.green.server.URL)
	}
	s.expectOn(s.green, crowd, 1)
}

func TestSwitchSwapsAnyOtherUpstream(t *testing.T) {
	t.Parallel()
	named := func(name string) *httptest.Server {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, name) }))
		t.Cleanup(server.Close)
		return server
	}
	old, target, closed := named("old"), named("new"), named("")
	closed.Close()
	for _, settings := range [][]string{{"PROTOCOL=durable-streams"}, {"PROTOCOL=generic", "HEALTH_PATH=off"}} {
		s := newSwitchStack(t, 1, append(settings, "UPSTREAM_URL="+old.URL)...)
		s.command("--to", closed.URL).ends(1, "does not answer")
		s.command("--to", s.url).ends(1, "leads back to it")
		s.command("--to", target.URL).ends(0, "may be stopped")
		expect(t, "the answer", newUser(t, s.url, "").get("a=b").body, "new")
	}
}
