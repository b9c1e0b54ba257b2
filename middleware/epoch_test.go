package middleware_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
)

func TestSurprisesStartAnEpochOnlyWhenTheyCluster(t *testing.T) {
	tests := []struct {
		name      string
		surprises int
		between   func(*rig)
		want      uint64
	}{
		{"eight at once", 8, func(*rig) {}, 1},
		{"seven", 7, func(*rig) {}, 0},
		{"one a second", 20, func(*rig) { time.Sleep(time.Second) }, 0},
		{"one in ten answers", 8, func(r *rig) { r.crowd(9, "table=sound&offset=-1") }, 1},
		{"one in a hundred answers", 20, func(r *rig) { r.crowd(99, "table=sound&offset=-1") }, 0},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
				r.crowd(20, "table=t#&offset=-1")
				r.upstream.loseShapes()
				for i := range tt.surprises {
					wantOutcome(t, "409", r.get(fmt.Sprintf("table=t%d&offset=0_0&handle=t%[1]d-0", i)))
					tt.between(r)
				}
				equal(t, "epoch", r.Status().Epoch, tt.want)
			})
		})
	}
}

func TestOneShapeLostAgainAndAgainStartsNoEpoch(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		for range 40 {
			r.get("table=t&offset=-1")
			r.upstream.loseShapes()
		}
		equal(t, "epoch", r.Status().Epoch, 0)
	})
}

func TestACreationThatIsDoubtedWhileItRunsIsNotCheckedAgain(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		r.upstream.with(func() { r.upstream.snapshot = 2 * time.Second })
		stale := r.start("table=t&offset=0_0&handle=old")
		time.Sleep(time.Second)
		r.StartEpoch("test")
		wantOutcome(t, "409", stale)
		equal(t, "probes", r.upstream.count("offset=now"), 2)
	})
}

func TestEpochOvertakesWaitersAndAnswers(t *testing.T) {
	bubble(t, fixed(1), func(t *testing.T, r *rig) {
		r.crowd(2, "table=t#&offset=-1")
		poll := r.start("table=t0&offset=0_0&handle=t0-0&live")
		time.Sleep(time.Second)
		waiter := r.start("table=t1&offset=-1")
		r.StartEpoch("test")
		wantOutcome(t, "200", poll, waiter)
		r.get("table=t0&offset=-1")
		equalList(t, "permits", r.classes()[2:], "existing", "initial", "initial")
		equal(t, "cause", r.Status().EpochCause, "test")
	})
}
