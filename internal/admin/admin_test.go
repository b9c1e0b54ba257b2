package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/fleet"
	"github.com/gatekeeper/gatekeeper/internal/warm"
	"github.com/gatekeeper/gatekeeper/middleware"
)

func TestReadinessFailsOnlyForShutdown(t *testing.T) {
	r := newRig(t, middleware.Options{}, Options{})
	r.gate.Pause()
	r.expect("GET /readyz", "", http.StatusOK, "ready")
	r.Unready()
	r.expect("GET /readyz", "", http.StatusServiceUnavailable, "shutting down")
	r.expect("GET /healthz", "", http.StatusOK, "ok")
}

func TestPauseHoldsRequestsUntilResume(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, middleware.Options{}, Options{})
		r.expect("POST /api/pause", "", http.StatusOK, `"paused":true`)
		r.subscribe("table=todos")
		synctest.Wait()
		r.expect("GET /api/status", "", http.StatusOK, "Paused: holding 1 request until you resume.")

		r.expect("POST /api/resume", "", http.StatusOK, `"paused":false`)
		synctest.Wait()
		if got := get[Permits](r, "/api/permits").Total; got != 1 {
			t.Errorf("%d permits are held, want 1", got)
		}
		r.expectLogged("action=pause remote_addr=192.0.2.1")
		r.expectLogged("action=resume")
	})
}

func TestOperatorStartsAnEpoch(t *testing.T) {
	r := newRig(t, middleware.Options{}, Options{})
	r.expect("GET /api/epoch", "", http.StatusMethodNotAllowed, "")
	r.expect("POST /api/epoch", "", http.StatusOK, `"text":"Epoch 1: started by an operator"`)
	r.expectLogged("action=start_epoch")
}

func TestPermitsAreListedAndEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, middleware.Options{}, Options{})
		for i, table := range []string{"notes", "todos", "todos"} {
			r.subscribe(fmt.Sprintf("table=%s&where=owner%d&secret=hunter2", table, i))
			time.Sleep(time.Second)
		}
		got := get[Permits](r, "/api/permits?limit=2&class=Initial")
		if got.Total != 3 || len(got.Permits) != 2 || got.Permits[0].Table != "notes" || got.Permits[0].AgeSeconds != 3 {
			t.Fatalf("got %+v, want 2 of 3 permits, and first notes, 3 s old", got)
		}
		if busiest := got.Tables[0]; busiest.Name != "todos" || busiest.Classes["initial"] != 2 {
			t.Errorf("the busiest table is %+v, want todos with 2", busiest)
		}
		r.expect("GET /api/permits?class=subset", "", http.StatusOK, `{"total":0,"held":3,"permits":[],"tables":[]}`)
		r.expect("GET /api/permits?class=first", "", http.StatusBadRequest, "initial, existing or subset")
		r.expect("GET /api/permits?limit=-1", "", http.StatusBadRequest, "limit must be")

		end := fmt.Sprint("DELETE /api/permits/", got.Permits[0].ID)
		r.expect(end, "", http.StatusNoContent, "")
		synctest.Wait()
		r.expect(end, "", http.StatusNotFound, "not held")
		r.expect("DELETE /api/permits/oldest", "", http.StatusBadRequest, "whole number")
		r.expect("GET /api/permits", "", http.StatusOK, `"total":2`)
		r.expectLogged("action=end_permit")
	})
}

func TestAbsentFeaturesHaveNoRoutes(t *testing.T) {
	r := newRig(t, middleware.Options{}, Options{})
	for _, request := range []string{"POST /api/redeploy", "GET /api/warm", "GET /api/quarantine", "GET /debug/pprof/"} {
		r.expect(request, "", http.StatusNotFound, "")
	}
}

func TestLostStoreDelaysAndRevealsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, middleware.Options{}, Options{Shards: []Shard{{Warm: func(ctx context.Context) (warm.Status, error) {
			<-ctx.Done()
			return warm.Status{}, errors.New("postgres://gate:hunter2@db")
		}}}})
		start := time.Now()
		r.expect("GET /api/status", "", http.StatusOK, `"features":["warm"]`)
		if waited := time.Since(start); waited > 0 {
			t.Errorf("the status waited %v for the store", waited)
		}
		if w := r.call("GET /api/warm", ""); w.Code != http.StatusServiceUnavailable || strings.Contains(w.Body.String(), "hunter2") {
			t.Errorf("got %d %s, want 503 without the store's URL", w.Code, w.Body)
		}
	})
}

func TestFleetWithoutItsDatabase(t *testing.T) {
	r := newRig(t, middleware.Options{}, Options{Shards: []Shard{{Fleet: func() fleet.Status {
		return fleet.Status{Since: time.Now(), Failures: 7, Replicas: []fleet.Replica{{ID: "a", Self: true}, {ID: "b"}, {ID: "c", Lost: true}}}
	}}}})
	r.expect("GET /api/status", "", http.StatusOK, "The fleet has had no database")
	for _, series := range []string{"connected 0", "replicas 2", "failures_total 7"} {
		r.expect("GET /metrics", "", http.StatusOK, "\ngatekeeper_fleet_"+series+"\n")
	}
}
