package admin

import (
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/gatekeeper/gatekeeper/middleware"
)

func TestComplaintIsFoundByClientOrRequestID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, middleware.Options{}, Options{})
		for i := range 9 {
			r.subscribeFrom(fmt.Sprint("192.0.2.", i%3), fmt.Sprint("table=t", i))
			r.subscribeFrom(fmt.Sprint("192.0.2.", i%3), fmt.Sprint("takes=0s&status=403&table=broken", i))
			synctest.Wait()
		}
		got := get[Permits](r, "/api/permits?search=192.0.2.1&offset=1&limit=1")
		if got.Total != 3 || got.Held != 9 || len(got.Permits) != 1 || got.Permits[0].Table != "t4" || got.Permits[0].RequestID != "req-9" {
			t.Errorf("got %+v, want the second of 3 matches among 9", got)
		}
		r.expect("GET /api/permits?search=+REQ-17", "", http.StatusOK, `"total":1,`)
		r.expect("GET /api/permits?offset=99", "", http.StatusOK, `"permits":[]`)
		r.expect("GET /api/permits?offset=x", "", http.StatusBadRequest, "offset must be")
		r.expect("GET /api/failures?search=req-18", "", http.StatusOK, `"answer":"403","table":"broken8"`)
		r.expect("GET /api/failures?search=192.0.2.2", "", http.StatusOK, `"total":3,`)
		r.expect("GET /api/failures?search=nobody", "", http.StatusOK, `{"total":0,"failures":[]}`)
	})
}

func TestPermitOfAnotherProcessIsNotHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		before, after := newRig(t, middleware.Options{}, Options{}), newRig(t, middleware.Options{}, Options{})
		before.subscribe("table=todos")
		after.subscribe("table=notes")
		synctest.Wait()
		after.expect(fmt.Sprint("DELETE /api/permits/", get[Permits](before, "/api/permits").Permits[0].ID), "", http.StatusNotFound, "not held")
		after.expect("GET /api/permits", "", http.StatusOK, `"total":1`)
	})
}
