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
		"giant":             {last: 8},
		"giant-limited":     {last: 1.5},
		"streaming-limited": {last: 1.5},
		"cores":             {overFloor: 1.25},

		// The pool of 16 ends a round of snapshots every 0.25s. The 20 urgent users come
		// while the limit is finding that out, and 32 snapshots are upstream: two rounds
		// that no priority can pass. So the first of them are done after 0.75s.
		//
		// They need 22 permits, since the priority below keeps a tenth. As the limit
		// settles at 1.3 × 16, about 20, the last few get theirs only after 0.75s, at the
		// same instant as a dozen others. These requests race to the upstream, which has
		// 4 or 5 more than its pool holds. The winners are done after 1s, and the losers
		// after 1.25s. In about one run of 25 an urgent one loses.
		//
		// If five lose, and the crowd has four places in their first round, the mean is
		// (12 × 0.75s + 3 × 1s + 5 × 1.25s) / 20, or 0.9125s.
		"urgent": {mean: 0.92, last: 1.25},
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
