package admin

import (
	"net/http"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
	"github.com/gatekeeper/gatekeeper/quarantine"
)

func newPolicy(t *testing.T, burst int) *quarantine.Policy {
	t.Helper()
	policy, err := quarantine.New(quarantine.Options{Limits: quarantine.Limits{Burst: burst}})
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

// failCreation has a client fail to create a shape, whose key is its table's
// first letter.
func failCreation(policy *quarantine.Policy, client, table string) {
	if settle, _ := policy.Admit(middleware.Creation{Client: client, Name: table, Key: protocol.Key{table[0]}}); settle != nil {
		settle(middleware.Outcome{Status: http.StatusInternalServerError})
	}
}

func TestQuarantineIsTunedLive(t *testing.T) {
	policy := newPolicy(t, 0)
	r := newRig(t, middleware.Options{}, Options{Shards: []Shard{{Quarantine: policy}}})
	r.expect("PATCH /api/quarantine", `{"burst":2,"refill_every":"1h"}`, http.StatusOK, `"burst":2`)
	r.expect("PATCH /api/quarantine", `{"burst":5,"new_shape_burst":-1}`, http.StatusBadRequest, "new_shape_burst")
	r.expect("PATCH /api/quarantine", `{"burst":5,"refill_every":"0s"}`, http.StatusBadRequest, "refill_every")
	if got := policy.Limits(); got.Burst != 2 || got.RefillEvery != time.Hour {
		t.Errorf("got %+v, want a burst of 2 and a refill of 1h", got)
	}
	r.expectLogged("action=set_quarantine")
}

func TestQuarantinesAreListedAndLifted(t *testing.T) {
	policy := newPolicy(t, 1)
	r := newRig(t, middleware.Options{}, Options{Shards: []Shard{{Quarantine: policy}}})
	for _, client := range []string{"id:ann", "id:bob", "2001:db8::/64"} {
		failCreation(policy, client, "notes")
		failCreation(policy, client, "todos")
	}
	if got := get[Quarantine](r, "/api/quarantine?limit=4"); got.Total != 6 || len(got.Entries) != 4 || got.Rules[0].Tracked != 6 {
		t.Fatalf("got %+v, want 4 entries of 6", got)
	}

	notes := protocol.Key{'n'}.String()
	r.expect("DELETE /api/quarantine?user=id:ann", "", http.StatusBadRequest, "say what to lift")
	r.expect("DELETE /api/quarantine?client=id:ann&shape="+notes, "", http.StatusBadRequest, "say what to lift")
	r.expect("GET /api/quarantine?search=BOB&offset=1", "", http.StatusOK, `"total":2,"entries":[{"rule":"failures","client":"id:bob"`)
	r.expect("DELETE /api/quarantine?client=id:ann&rule=shapes", "", http.StatusBadRequest, "failures or new_shapes")
	r.expect("DELETE /api/quarantine?client=id:ann&rule=new_shapes", "", http.StatusOK, `{"lifted":0}`)
	r.expect("DELETE /api/quarantine?client=id:ann&key="+notes, "", http.StatusOK, `{"lifted":1}`)
	r.expect("DELETE /api/quarantine?client=2001:db8::/64", "", http.StatusOK, `{"lifted":2}`)
	r.expect("DELETE /api/quarantine?key="+notes, "", http.StatusOK, `{"lifted":1}`)
	r.expect("DELETE /api/quarantine?all=true", "", http.StatusOK, `{"lifted":2}`)
	r.expect("GET /api/quarantine", "", http.StatusOK, `"total":0`)
	r.expectLogged("action=lift_quarantine")
}
