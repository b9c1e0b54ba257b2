package order

import (
	"context"
	"net/netip"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
	"github.com/gatekeeper/gatekeeper/collapse"
	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/proxy"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// playVirtual runs the scenario through the binary's chain on default settings, in
// virtual time and on connections in memory.
func playVirtual(t *testing.T, s Scenario, seed uint64) (run report.Run) {
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(time.Second) // for the connections to close
		network := new(sim.Network)
		trial := must(s.newTrial(newRand(seed), s.simulatedDatabase(), network))
		defer trial.server.Close()

		upstream := must(proxy.New(proxy.Options{Upstream: must(url.Parse(trial.server.URL)), Dial: network.Dial}))
		defer upstream.Close()
		gate := must(middleware.New(middleware.Options{
			Health:   upstream,
			Priority: must(middleware.PriorityHeader(priorityHeader, []netip.Prefix{netip.MustParsePrefix(loopback)})),
			Tables:   admission.Tables{Limits: s.limits},
		}))
		collapser := must(collapse.New(collapse.Options{}))
		front := must(sim.Serve(collapser.Handler(gate.Handler(upstream)), sim.ServerOptions{Network: network}))
		defer front.Close()

		var err error
		if run, err = trial.run(t.Context(), front.URL); err != nil {
			t.Error(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_ = gate.Drain(ctx) // ends the gate's own requests
	})
	return run
}

func TestTheGateBringsTheMostUsersBackFirst(t *testing.T) {
	type bounds = map[report.Figure]float64
	for name, most := range map[string]bounds{
		// In order of arrival, the mean would be half of the floor: 14.5s.
		"popular":           {mean: 14.5 / 3, overBound: 1.05},
		"users":             {overIdeal: 1.25, overFloor: 1.05},
		"backlog":           {overFloor: 1.05},
		"urgent":            {mean: 1, last: 1.25}, // they arrive as the limit overshoots
		"giant":             {last: 8},
		"giant-limited":     {last: 1.5},
		"streaming-limited": {last: 1.5},
		"cores":             {overFloor: 1.25},
	} {
		t.Run(name, func(t *testing.T) {
			most[failed], most[errorsSeen] = 0, 0
			got := playVirtual(t, Named(name), seed).Figures
			for figure, bound := range most {
				if v, ok := got[figure]; !ok || v > bound {
					t.Errorf("%s = %.3f, want at most %.3f", figure, v, bound)
				}
			}
		})
	}
}

func TestIdealServesTheMostUsersForTheLeastWorkFirst(t *testing.T) {
	w := workload{costs: map[sim.Shape]sim.Snapshot{}}
	w.add(uniform("dear", 1, 4*time.Second), user{})
	w.add(uniform("cheap", 1, time.Second), user{})
	for range 3 {
		w.add(uniform("popular", 1, 2*time.Second), user{})
	}
	if got, want := w.ideal(1), (3*2+3+7)*time.Second/5; got != want {
		t.Errorf("ideal = %v, want %v", got, want)
	}
}
