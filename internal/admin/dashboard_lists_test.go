package admin

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/quarantine"
)

// hold has n clients take a permit each, in order.
func (r *rig) hold(n int, table string) {
	r.t.Helper()
	for i := range n {
		before := len(r.gate.Permits())
		r.subscribeFrom(fmt.Sprint("192.0.2.", i), fmt.Sprint("table=", table, i))
		gatetest.Eventually(r.t, func() error {
			if len(r.gate.Permits()) == before {
				return fmt.Errorf("request %d has no permit", i)
			}
			return nil
		})
	}
}

func TestDashboardLists(t *testing.T) {
	t.Parallel()
	policy, err := quarantine.New(quarantine.Options{Limits: quarantine.Limits{Burst: 1}})
	if err != nil {
		t.Fatal(err)
	}
	for i := range 8 {
		failCreation(policy, fmt.Sprint("id:user", i), "todos")
	}
	limits := middleware.Options{Limits: admission.Limits{InitialMin: 100}}
	r := newRig(t, limits, Options{Shards: []Shard{{Quarantine: policy}}})
	r.hold(12, "project_documents_archive_")
	r.subscribeFrom("198.51.100.7", "table=audit&takes=0s&status=403")

	var serving atomic.Pointer[rig] // so that the gate can restart under the page
	serving.Store(r)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { serving.Load().ServeHTTP(w, req) }))
	t.Cleanup(server.Close)
	b := openTab(t, server.URL)

	t.Log("every holder and quarantine can be reached")
	b.see("#permits-pager", "1–7 of 12")
	b.click("#permits-pager button:last-child")
	b.see("#permits", "project_documents_archive_11")
	b.click("#quarantine-pager button:last-child")
	b.see("#quarantine-pager", "6–8 of 8")

	t.Log("a complaint is found by client, request ID or URL")
	b.fill("#search", "user7")
	b.see("#quarantine-note", "1 found")
	b.see("#quarantined", "id:user7")
	b.fill("#search", "req-13")
	b.see("#permits-empty", "None of the 12 permits held matches “req-13”.")
	b.see("#failures", "198.51.100.7")
	b.fill("#search", "https://sync.example/v1/shape?table=project_documents_archive_9&secret=hunter2\n")
	b.see("#explanation", "The gate does not know this shape")
	b.see("#permits tr:only-child", "192.0.2.9")
	if got := b.eval(`[document.querySelector("#search").value, ...performance.getEntries().map((e) => e.name)].join().includes("hunter2")`); got != "false" {
		t.Error("the secret is still in the field, or was sent in a URL")
	}
	b.fill("#search", " ")

	t.Log("an empty list names its filter")
	b.do(chromedp.SendKeys(chromedp.CSS("#permits-class"), "S"))
	b.see("#permits-empty", "None of the 12 permits held is of class subset.")
	b.see("#tables-empty", "of class subset")
	b.eval(`document.querySelector("#permits-class").value = ""`)

	t.Log("Lift takes only its own row, also on a double click")
	policy.Lift(func(quarantine.Entry) bool { return true })
	if err := policy.SetLimits(quarantine.Limits{Burst: 1, NewShapeBurst: 1, NewShapeRefillEvery: 24 * time.Hour}); err != nil {
		t.Fatal(err)
	}
	failCreation(policy, "id:ann", "todos")
	b.see("#quarantined tr:first-child", "id:ann\nany new shape")
	b.clickNth("#quarantined button", 1)
	b.see("#quarantined tr:only-child", "id:ann\ntodos")
	b.clickNth("#quarantined button", 2)
	b.eval(`fetch("api/status")`) // after any request that the click sent
	if left := policy.List(); len(left) != 1 || left[0].Rule != quarantine.Failures {
		t.Errorf("%+v are left, want only the failures of id:ann", left)
	}

	t.Log("the focus stays in a list whose row goes")
	b.see("#permits tr:first-child", "archive_0")
	b.eval(`document.querySelector("#permits button").focus()`)
	r.gate.End(r.gate.Permits()[0].ID)
	b.see("#permits-pager", "of 11")
	b.see(".list:focus", "Oldest permits")

	t.Log("End, confirmed after a restart, ends nothing")
	b.click("#permits button")
	restarted := newRig(t, limits, Options{})
	restarted.hold(3, "innocent")
	serving.Store(restarted)
	b.click("#dialog-confirm")
	b.see("#dialog-error", "not held")
	if got := len(restarted.gate.Permits()); got != 3 {
		t.Errorf("%d permits are held, want 3", got)
	}
}
