package middleware_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
)

// dropOne cuts the connection of one read, and lets the health check that follows pass.
func (r *rig) dropOne() {
	r.upstream.setIntercept(func(w http.ResponseWriter, req *http.Request) bool {
		r.upstream.setIntercept(nil)
		return badGateway(w, req)
	})
	wantOutcome(r.t, "200", r.get("table=other&offset=0_0&handle=other-0"))
}

func TestAStartThatNoHealthCheckSawCallsOffThePolls(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		r.get("table=other&offset=-1")
		r.crowd(1, "table=t#&offset=-1")
		// The new instance takes this poll, and then drops its shape.
		polls := r.crowd(1, pollOfEach)
		r.upstream.with(func() { r.upstream.shapes["t0"] = "t0-1" })
		r.dropOne()
		wantOutcome(t, "409", polls...)
		equal(t, "time for the poll", slowest(polls), 0)
	})
}

func TestADroppedConnectionAmongOthersThatLastCallsOffNothing(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		r.get("table=other&offset=-1")
		r.crowd(3, "table=t#&offset=-1")
		polls := r.crowd(3, pollOfEach)
		time.Sleep(time.Second)
		r.dropOne()
		wantOutcome(t, "200", polls...)
		equal(t, "polls sent", r.upstream.count("live"), 3)
	})
}

func TestAReadOnlyInstanceThatGoesSilentHasItsPollsCalledOff(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		r.crowd(3, "table=t#&offset=-1")
		r.upstream.setIntercept(readOnly)
		go r.Watch(t.Context())
		time.Sleep(3 * time.Second)
		polls := r.crowd(3, pollOfEach)

		// It becomes active, drops the shapes and stands still, all between two checks.
		thaw := time.Now().Add(15 * time.Second)
		r.upstream.setIntercept(func(_ http.ResponseWriter, req *http.Request) bool { return !sleep(req, time.Until(thaw)) })
		r.upstream.loseShapes()
		wantOutcome(t, "409", polls...)
	})
}
