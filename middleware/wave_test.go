package middleware_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware"
)

const pollOfEach = "table=t#&offset=0_0&handle=t#-0&live"

// wantFewEscapes checks n shapes that were created twice: one wave of 64 may have
// gone without a permit, and one more for each loss before the epoch.
func (r *rig) wantFewEscapes(n int) {
	r.t.Helper()
	if escaped := 2*n - strings.Count(strings.Join(r.classes(), " "), "initial"); escaped > 64+8 {
		r.t.Errorf("%d shapes were created without an initial permit, want at most 72", escaped)
	}
}

func TestWaveOfPollsCannotFloodANewUpstream(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		r.crowd(500, "table=t#&offset=-1")
		r.upstream.loseShapes()
		r.upstream.setIntercept(func(_ http.ResponseWriter, req *http.Request) bool { return !sleep(req, 10*time.Millisecond) })
		wantOutcome(t, "409", r.crowd(500, pollOfEach)...)
		r.wantFewEscapes(500)
	})
}

func TestWaveOfResendsCannotFloodANewUpstream(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		r.crowd(500, "table=t#&offset=-1")
		restart := time.Now().Add(200 * time.Millisecond)
		r.upstream.loseShapes()
		r.upstream.setIntercept(func(_ http.ResponseWriter, req *http.Request) bool {
			if parked := time.Until(restart); parked > 0 {
				if time.Sleep(parked); middleware.Report(req.Context(), middleware.Stale) {
					return true
				}
			}
			return !sleep(req, 10*time.Millisecond)
		})
		wantOutcome(t, "409", r.crowd(500, pollOfEach)...)
		r.wantFewEscapes(500)
	})
}

func TestWaveOfPollsIsSoonParkedAndAStreamIsNotHeldUp(t *testing.T) {
	opts := middleware.Options{Limits: admission.Limits{Existing: 10_000}} // nobody may wait
	bubble(t, opts, func(t *testing.T, r *rig) {
		parked := func() int { return r.Status().Classes[admission.Existing].InUse }
		r.crowd(1000, "table=t#&offset=-1")
		r.crowd(1000, pollOfEach)
		time.Sleep(151 * time.Millisecond)
		equal(t, "polls of the wave that are parked", parked(), 1000)

		time.Sleep(50 * time.Millisecond)
		for i := range 1000 { // 4,000 a second
			r.start(fmt.Sprintf("table=t%d&offset=0_0&handle=t%[1]d-0&live", i))
			if parked() != 1001+i {
				t.Fatalf("poll %d of the stream was held up", i)
			}
			time.Sleep(250 * time.Microsecond)
		}
	})
}
