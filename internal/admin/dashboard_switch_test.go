package admin

import (
	"testing"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

func TestDashboardSwitches(t *testing.T) {
	t.Parallel()
	gatetest.Program(t, "chromium", "Debian's chromium package has it")
	listen := func(e *sim.Electric) string {
		server, err := sim.Listen(e)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(server.Close)
		return server.URL
	}
	old := sim.New(sim.Options{})
	hanging, healthy := old.Sibling(), old.Sibling()
	hanging.SetSnapshots(func(shape sim.Shape) sim.Snapshot { return sim.Snapshot{Hang: shape.Table == "audit"} })
	hangingURL, healthyURL := listen(hanging), listen(healthy)
	gate := gatetest.New(t, "UPSTREAM_URL="+listen(old))
	crowd := sim.NewCrowd(sim.CrowdOptions{URL: gate.URL}, old.Seed("todos", "notes", "audit"))
	t.Cleanup(crowd.Close)

	b := openTab(t, gate.AdminURL)
	b.see("#headline", "All clear: serving 3 requests")

	t.Log("a bad target is refused in the dialog")
	b.click("#switch")
	b.fill("[name=to]", "ftp://green\n")
	b.see("#dialog-error", "the target")
	b.see("label:has([aria-invalid=true]:focus)", "Target")

	t.Log("a switch shows its progress, and can be aborted while it warms")
	b.fill("[name=to]", hangingURL+"\n")
	b.see("#switch-facts", "Warming\nkeep the old instance running")
	b.see("#switch-facts", "2 of 3")
	b.see("#advice", "an abort costs nothing")
	b.capture("switch")
	b.click("#switch-abort")
	b.click("#dialog-confirm")
	b.see("#switch-summary", "nothing has changed")

	t.Log("one that ends says what to do next")
	b.click("#switch")
	b.fill("[name=to]", healthyURL+"\n")
	b.see("#switch-facts", "Done\nthe old instance may be stopped")
	b.see("#findings", "Set GATEKEEPER_UPSTREAM_URL to "+healthyURL)
	b.see("#events", healthyURL+": done")
	b.capture("switched")
}
