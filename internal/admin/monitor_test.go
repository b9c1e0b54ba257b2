package admin

import (
	"fmt"
	"math"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware"
)

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestHistoryIsKeptWithNobodyWatching(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, middleware.Options{Limits: admission.Limits{Initial: 1, MaxWait: 2500 * time.Millisecond}}, Options{})
		for i := range 3 {
			r.subscribe(fmt.Sprint("table=t", i))
		}
		pass(4 * time.Second)

		history := get[[]sample](r, "/api/history")
		if len(history) != 5 || history[1].Classes[admission.Initial] != (classSample{Limit: 1, InUse: 1, Waiting: 2}) {
			t.Fatalf("got %+v, want 5 samples, the second with 1 in use and 2 waiting", history)
		}
		if later := get[[]sample](r, fmt.Sprint("/api/history?since=", history[2].Time)); len(later) != 2 || later[0].Refused["timeout"] != 2 || later[1].Refused != nil {
			t.Errorf("got %+v, want 2 samples, the first with both refusals", later)
		}
		r.expect("GET /api/status", "", http.StatusOK, `"last_minute":{"refused":2,"reasons":{"timeout":2}}`)
		pass(time.Minute)
		r.expect("GET /api/status", "", http.StatusOK, `"last_minute":{"refused":0`)
	})
}

func TestHistoryAndEventsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, middleware.Options{}, Options{})
		for range 10 * maxEvents {
			r.gate.StartEpoch("operator")
		}
		pass(10 * maxSamples * sampleInterval)
		samples, events := get[[]sample](r, "/api/history"), get[Status](r, "/api/status").Events
		if len(samples) != maxSamples || len(events) != maxEvents || events[0].Text != "Epoch 500: started by an operator" {
			t.Errorf("got %d samples and %d events, from %+v", len(samples), len(events), events[0])
		}
	})
}

// 200 shapes of 1 s, 10 at a time, take 20 s however many clients want each.
func TestRecoveryForecast(t *testing.T) {
	for _, clients := range []int{1, 5} {
		t.Run(fmt.Sprint(clients, " clients a shape"), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, middleware.Options{Limits: admission.Limits{Initial: 10, MaxWait: time.Minute}}, Options{})
				r.gate.StartEpoch(middleware.CauseSurprises)
				pass(500 * time.Millisecond) // so that samples fall between creations
				for client := range clients {
					for shape := range 200 {
						r.subscribeFrom(fmt.Sprint("192.0.2.", client), fmt.Sprint("takes=1s&table=t", shape))
						synctest.Wait()
					}
				}

				pass(8 * time.Second)
				status := get[Status](r, "/api/status")
				if got := status.Recovery; got == nil || got.Creations != 80 || math.Abs(got.SecondsLeft-12) > 1.5 || math.Abs(got.Progress-0.4) > 0.05 {
					t.Errorf("got %+v, want 80 creations, 40%% and 12 s left", got)
				}
				r.expect("GET /api/status", "", http.StatusOK, "Recovering from an upstream restart: ")

				pass(20 * time.Second)
				r.expect("GET /api/status", "", http.StatusOK, "All clear")
				r.expect("GET /api/status", "", http.StatusOK, "Backlog cleared: 200 creations in ")
			})
		})
	}
}

func TestSecondEpochRestartsTheProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, middleware.Options{Limits: admission.Limits{Initial: 1, MaxWait: time.Minute}}, Options{})
		for shape := range 20 {
			r.subscribe(fmt.Sprint("takes=1s&table=t", shape))
		}
		pass(10500 * time.Millisecond)
		r.gate.StartEpoch(middleware.CauseSurprises)
		if got := get[Status](r, "/api/status").Recovery; got == nil || got.Progress != 0 || !got.AfterEpoch {
			t.Errorf("got %+v, want a recovery at its start", got)
		}
	})
}

func TestNoForecastWhileCreationsHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, middleware.Options{Limits: admission.Limits{Initial: 1, MaxWait: time.Minute}}, Options{})
		for _, query := range []string{"table=quick&takes=1s", "table=stuck", "table=next"} {
			r.subscribe(query)
			synctest.Wait()
		}
		r.expect("GET /api/status", "", http.StatusOK, "2 requests to go, with no estimate yet.")
		pass(2 * stuckAfter)
		r.expect("GET /api/status", "", http.StatusOK, "New shapes are queueing: 1 request to go, and not moving.")
	})
}
