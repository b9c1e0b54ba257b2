package virtual

import (
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/sim/harm"
	"github.com/gatekeeper/gatekeeper/internal/testkit/servicetest"
	"github.com/gatekeeper/gatekeeper/middleware"
)

// A front is the whole program in front of an upstream, and its [harm.Operator]. It
// lasts until the test ends.
type front struct {
	*servicetest.Process
	t        *testing.T
	network  *sim.Network
	settings []string
	began    time.Time // the event
}

func (f *front) open(upstream string) (url string, _ error) {
	// The delay is for a balancer to take the process out, and there is none here.
	f.settings = append(slices.Clone(f.settings), "UPSTREAM_URL="+upstream, "SHUTDOWN_DELAY=0s")
	f.Start()
	return f.URL, nil
}

func (f *front) gate() *middleware.Gate { return f.Shards[0].Gate() }

func (f *front) Start()  { f.Process = servicetest.Start(f.t, f.network, f.settings...) }
func (f *front) Pause()  { f.gate().Pause() }
func (f *front) Resume() { f.gate().Resume() }

func (f *front) Stop(graceful bool) {
	if graceful {
		must(f.t, f.Process.Stop())
	}
	f.Kill()
}

// progress returns the logger of the -progress flag, or nil.
func (f *front) progress() func(line string) {
	if !*progress {
		return nil
	}
	return func(line string) {
		s := f.gate().Status()
		c := s.Classes[admission.Initial]
		f.t.Logf("%v %s | %v ready=%d doubted=%d checks=%d initial=%d pending=%d/%d waiters=%d",
			time.Since(f.began), line, s.Upstream, s.Shapes, s.Doubted, s.Checks, c.InUse, c.Pending, c.Window, c.Waiters)
	}
}

// windDown checks that no permit is left of clients that have all gone, and returns the
// memory that answers still take. The end of the bubble shows any goroutine that is left.
func (f *front) windDown() (bytes int) {
	f.t.Helper()
	for start := time.Now(); len(f.gate().Permits()) > 0 && time.Since(start) < 3*time.Minute; {
		time.Sleep(5 * time.Second) // creations go on without their clients
	}
	time.Sleep(time.Second)
	expectIdle(f.t, f.gate())
	collapser := f.Shards[0].Collapser()
	atMost(f.t, "followers left", collapser.Stats().Followers, 0)
	f.Stop(true)
	time.Sleep(time.Hour) // for which Electric lets a snapshot be kept
	return int(collapser.Stats().Bytes)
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
	seed      uint64
	settings  []string
}

// An outcome is a result through the gate.
type outcome struct {
	harm.Result
	epochs uint64 // started since the event
}

func (c trial) direct(t *testing.T) (result harm.Result) {
	onNetwork(t, func(t *testing.T, network *sim.Network) {
		var err error
		result, err = c.Play(t.Context(), harm.Setup{Network: network, RoundTrip: c.roundTrip, Seed: c.seed})
		must(t, err)
	})
	t.Log(t.Name(), "direct:", result)
	return result
}

// gated also holds the gate to what is true in every scenario.
func (c trial) gated(t *testing.T) (got outcome) {
	var left int
	onNetwork(t, func(t *testing.T, network *sim.Network) {
		var (
			f      = &front{t: t, network: network, settings: c.settings}
			before uint64
			err    error
		)
		got.Result, err = c.Play(t.Context(), harm.Setup{
			Network: network, RoundTrip: c.roundTrip, Seed: c.seed, Proxy: f.open, Operator: f,
			OnEvent:    func() { before, f.began = f.gate().Status().Epoch, time.Now() },
			OnProgress: f.progress(),
		})
		must(t, err)
		got.epochs = max(f.gate().Status().Epoch, before) - before
		left = f.windDown()
	})
	t.Log(t.Name(), "gated: ", got.Result, "epochs", got.epochs)
	if got.Dead > 0 {
		t.Errorf("%d clients gave up, the last because %v", got.Dead, got.LastDeath)
	}
	atMost(t, "clients that lack rows or have wrong ones", got.Away, 0)
	atMost(t, "clients that have another's rows", got.Leaked, 0)
	atMost(t, "bytes of answers left", left, 0)
	recent := time.Second + c.roundTrip
	atMost(t, "the age of a write that an up-to-date client lacked", got.FalselyCurrent, recent)
	atMost(t, "the age of a write past a catch-up's position", got.OldPosition, recent)
	atMost(t, "the age of a schema change that a newcomer missed", got.OldSchema, recent)
	atMost(t, "the time for which a revoked user could still read", got.RevokedReads, time.Second)
	atMost(t, "the time for which a revoked user could still join a poll", got.RevokedPolls, lostPollLimit)
	return got
}

// compare holds the spared clients to what they would have had with no gate. Where clients
// give up with no gate, their times are no measure, and the upstream's outage and the
// database's own time are.
func (c trial) compare(t *testing.T) (direct harm.Result, got outcome) {
	direct, got = c.direct(t), c.gated(t)
	if direct.DeadOf[harm.Spared] > 0 {
		direct.Mean = got.Outage
	}
	if direct.DeadOf[harm.Recovering] > 0 {
		direct.Recovery = got.Event + c.OwnTime()
	}
	atMost(t, "the spared clients' mean time to sync", got.Mean, c.allowance(direct.Mean, got))
	if got.Restarts == 0 {
		atMost(t, "errors seen by spared clients", got.Errors, 0)
	}
	return direct, got
}

// allowance adds to [harm.Allowance] what the gate's own restart costs, in which its
// clients are told to come back within 5 s, and may back off for as long again as it takes.
func (c trial) allowance(direct time.Duration, got outcome) time.Duration {
	return harm.Allowance(direct, c.roundTrip) + time.Duration(got.Restarts)*5*time.Second + 2*got.Restarting
}

// atEachDistance runs f on the scenario at each distance from the upstream.
func atEachDistance(t *testing.T, name string, s harm.Scenario, f func(*testing.T, trial)) {
	t.Run(name, func(t *testing.T) {
		for _, roundTrip := range distances {
			t.Run(roundTrip.String(), func(t *testing.T) {
				t.Parallel()
				f(t, trial{Scenario: s, roundTrip: roundTrip, seed: *firstSeed})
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
