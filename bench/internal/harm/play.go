package harm

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"

	"github.com/gatekeeper/gatekeeper/bench/internal/peer"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
	scenario "github.com/gatekeeper/gatekeeper/internal/sim/harm"
)

// Play runs the case once through the named peer. The clients and the simulator
// together take two descriptors a client.
func (c Case) Play(ctx context.Context, name string, opts peer.Options, verbose bool) (report.Run, error) {
	var (
		proxy     = &peer.Process{Stop: func() {}}
		before    peer.Status
		statusErr error
	)
	defer func() { proxy.Stop() }()
	setup := scenario.Setup{
		RoundTrip: c.roundTrip, Seed: rand.Uint64(),
		Proxy: func(upstream string) (string, error) {
			opts.Upstream, opts.Cap = strings.TrimPrefix(upstream, "http://"), peer.FirstRequests
			started, err := peer.Start(ctx, name, opts)
			if err != nil {
				return "", err
			}
			proxy = started
			return "http://" + proxy.Addr, nil
		},
		OnEvent: func() { before, statusErr = proxy.Status(ctx) },
	}
	if verbose {
		setup.OnProgress = func(line string) { fmt.Fprintln(os.Stderr, line) }
	}
	r, err := c.scenario.Play(ctx, setup)
	if verbose && proxy.Gate != nil {
		fmt.Fprint(os.Stderr, proxy.Gate.Log())
	}
	if err = errors.Join(err, statusErr); err != nil {
		return report.Run{}, err
	}

	run := report.Run{Figures: map[report.Figure]float64{
		meanSync: r.Mean.Seconds(), p99Sync: r.P99.Seconds(), recovery: r.Recovery.Seconds(),
		errorsSeen: float64(r.Errors), lost: float64(max(r.Away, r.Dead)), refetches: float64(r.Refetches) / float64(r.Clients),
		escaped: float64(r.Unawaited), peakPending: float64(r.PeakPending), failed: float64(r.Failed),
	}}
	after, err := proxy.Status(ctx)
	if proxy.Gate != nil {
		run.Figures[epochs] = float64(after.Epoch - before.Epoch)
	}
	return run, err
}
