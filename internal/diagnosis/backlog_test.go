package diagnosis

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware"
)

func limited(initial int) middleware.Options {
	return middleware.Options{Limits: admission.Limits{Initial: initial, MaxWait: time.Minute}}
}

// 200 shapes of 1 s, 10 at a time, take 20 s however many clients want each.
func TestRecoveryForecast(t *testing.T) {
	for _, clients := range []int{1, 5} {
		t.Run(fmt.Sprint(clients, " clients a shape"), func(t *testing.T) {
			inRig(t, limited(10), func(r *rig) {
				r.gate.StartEpoch(middleware.CauseSurprises)
				pass(500 * time.Millisecond) // so that samples fall between creations
				for client := range clients {
					for shape := range 200 {
						r.ask(fmt.Sprint("t", shape), "Takes: 1s", fmt.Sprint("From: 192.0.2.", client))
					}
				}

				pass(8 * time.Second)
				if got := r.Report().Recovery; got == nil || got.Creations != 80 || math.Abs(got.SecondsLeft-12) > 1.5 || math.Abs(got.Progress-0.4) > 0.05 {
					r.t.Errorf("got %+v, want 80 creations, 40%% and 12 s left", got)
				}
				r.expect("recovering", "Recovering from an upstream restart: ")

				pass(20 * time.Second)
				r.expect("clear")
				if got := r.Report().Events[0].Text; !strings.HasPrefix(got, "Backlog cleared: 200 creations in ") {
					r.t.Errorf("the last event is %q", got)
				}
			})
		})
	}
}

// Clients return over 4 s, and the cheap shapes go first. The whole takes 35 s.
func TestNoEstimateIsBetterThanAWrongOne(t *testing.T) {
	inRig(t, limited(10), func(r *rig) {
		const whole = 35 * time.Second
		start, estimates := time.Now(), 0
		for tick := 0; time.Since(start) < whole-5*time.Second; tick++ {
			for i := 0; i < 10 && tick < 40; i++ {
				table, takes := "small", "Takes: 50ms"
				if i < 4 {
					table, takes = "large", "Takes: 2s"
				}
				r.ask(fmt.Sprintf("%s&where=%d-%d", table, tick, i), takes)
			}
			pass(100 * time.Millisecond)
			if got := r.Report().Recovery; got != nil && got.SecondsLeft > 0 {
				estimates++
				if want := (whole - time.Since(start)).Seconds(); got.SecondsLeft < want/2 || got.SecondsLeft > want*2 {
					r.t.Fatalf("after %v the estimate is %.1f s, want about %.1f s", time.Since(start), got.SecondsLeft, want)
				}
			}
		}
		if estimates < 200 {
			r.t.Errorf("there was an estimate for %d tenths of a second, want 200 or more", estimates)
		}
	})
}

func TestSecondEpochRestartsTheProgress(t *testing.T) {
	inRig(t, limited(1), func(r *rig) {
		for shape := range 20 {
			r.ask(fmt.Sprint("t", shape), "Takes: 1s")
		}
		pass(10500 * time.Millisecond)
		r.gate.StartEpoch(middleware.CauseSurprises)
		if got := r.Report().Recovery; got == nil || got.Progress != 0 || !got.AfterEpoch {
			r.t.Errorf("got %+v, want a recovery at its start", got)
		}
	})
}

func TestNoForecastWhileCreationsHang(t *testing.T) {
	inRig(t, limited(1), func(r *rig) {
		r.ask("quick", "Takes: 1s")
		r.ask("stuck", "Takes: 1h")
		r.ask("next", "Takes: 1h")
		r.expect("recovering", "2 requests to go, with no estimate yet.")
		pass(stuckAfter + 3*time.Second)
		r.expect("queue_stuck", "New shapes are queueing: 1 request to go, and not moving.", "The table stuck holds 1 of 1 initial permit in use, ahead of next.")
	})
}

func TestTableThatHoldsEveryPermitIsNamed(t *testing.T) {
	inRig(t, limited(4), func(r *rig) {
		for shape := range 20 {
			r.ask(fmt.Sprint("Events&where=", shape), "Takes: 6s")
		}
		pass(7 * time.Second)
		r.ask("todos")
		r.expect("recovering", "The table events holds 4 of 4 initial permits in use, ahead of todos.", "a table limit")
		want := Table{Name: "events", Waiting: 12, Clients: 12, WaitingSeconds: 7, Creating: 4, CostSeconds: 6}
		if got := r.Report().Tables[0]; got != want {
			r.t.Errorf("got %+v, want %+v", got, want)
		}
	})
}
