package virtual

import (
	"context"
	"net/http"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/collapse"
	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/sim/harm"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/proxy"
)

// A chain is what the program puts in front of an upstream: collapser, gate and
// proxy. It lasts until the test ends.
type chain struct {
	url  string
	gate *middleware.Gate
}

func newChain(t *testing.T, network *sim.Network, upstream string, opts middleware.Options) *chain {
	t.Helper()
	target, err := url.Parse(upstream)
	must(t, err)
	forward, err := proxy.New(proxy.Options{Upstream: target, Dial: network.Dial})
	must(t, err)
	opts.Health = forward
	gate, err := middleware.New(opts)
	must(t, err)
	go gate.Watch(t.Context())
	collapser, err := collapse.New(collapse.Options{})
	must(t, err)
	server := serve(t, network, collapser.Handler(gate.Handler(forward)), 0)
	t.Cleanup(func() {
		server.Close()
		must(t, gate.Drain(context.Background()))
		forward.Close()
	})
	return &chain{server.URL, gate}
}

func serve(t *testing.T, network *sim.Network, h http.Handler, roundTrip time.Duration) *sim.Server {
	t.Helper()
	server, err := sim.Serve(h, sim.ServerOptions{Network: network, RoundTrip: roundTrip})
	must(t, err)
	t.Cleanup(server.Close)
	return server
}

// onNetwork runs f in virtual time.
func onNetwork(t *testing.T, f func(*testing.T, *sim.Network)) {
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) }) // for the last packets and timeouts
		f(t, new(sim.Network))
	})
}

// A trial is a scenario at a distance from the upstream.
type trial struct {
	harm.Scenario
	roundTrip time.Duration
	gate      middleware.Options
}

// An outcome is a result through the gate.
type outcome struct {
	harm.Result
	epochs uint64 // started since the event
}

func (c trial) direct(t *testing.T) (result harm.Result) {
	onNetwork(t, func(t *testing.T, network *sim.Network) {
		var err error
		result, err = c.Play(t.Context(), harm.Setup{Network: network, RoundTrip: c.roundTrip, Seed: *firstSeed})
		must(t, err)
	})
	t.Log(t.Name(), "direct:", result)
	return result
}

// gated also holds the gate to what is true in every scenario.
func (c trial) gated(t *testing.T) (got outcome) {
	onNetwork(t, func(t *testing.T, network *sim.Network) {
		var (
			front  *chain
			before uint64
			start  = time.Now()
			err    error
		)
		got.Result, err = c.Play(t.Context(), harm.Setup{
			Network: network, RoundTrip: c.roundTrip, Seed: *firstSeed,
			Proxy: func(upstream string) (string, error) {
				front = newChain(t, network, upstream, c.gate)
				return front.url, nil
			},
			OnEvent: func() { before, start = front.gate.Status().Epoch, time.Now() },
			OnProgress: func(line string) {
				if *progress {
					t.Logf("%v %s\n%+v", time.Since(start), line, front.gate.Status())
				}
			},
		})
		must(t, err)
		got.epochs = front.gate.Status().Epoch - before

		time.Sleep(3 * time.Minute) // for the creations whose clients have left
		expectIdle(t, front.gate)
	})
	t.Log(t.Name(), "gated: ", got.Result, "epochs", got.epochs)
	if got.Dead > 0 {
		t.Errorf("%d clients gave up, the last because %v", got.Dead, got.LastDeath)
	}
	atMost(t, "clients that lack rows or have wrong ones", got.Away, 0)
	return got
}

// compare holds the spared clients to what they would have had with no gate.
func (c trial) compare(t *testing.T) (direct harm.Result, got outcome) {
	direct, got = c.direct(t), c.gated(t)
	if direct.Dead > 0 {
		direct.Mean = 0 // Clients that gave up are no measure.
	}
	atMost(t, "the spared clients' mean time to sync", got.Mean, harm.Allowance(direct.Mean, c.roundTrip))
	atMost(t, "errors seen by spared clients", got.Errors, 0)
	return direct, got
}

// atEachDistance runs f on the scenario at each distance from the upstream.
func atEachDistance(t *testing.T, name string, s harm.Scenario, f func(*testing.T, trial)) {
	t.Run(name, func(t *testing.T) {
		for _, roundTrip := range distances {
			t.Run(roundTrip.String(), func(t *testing.T) {
				t.Parallel()
				f(t, trial{Scenario: s, roundTrip: roundTrip})
			})
		}
	})
}

func atMost[T int | uint64 | time.Duration](t *testing.T, what string, got, bound T) {
	t.Helper()
	if got > bound {
		t.Errorf("%s: got %v, want at most %v", what, got, bound)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
