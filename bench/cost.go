package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gatekeeper/gatekeeper/bench/internal/cost"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
)

func runCost(ctx context.Context, args []string) (err error) {
	s := newSuite("cost", cost.Tables())
	var opts cost.Options
	seconds := s.flags.Int("seconds", 2, "of load in each measurement")
	s.flags.DurationVar(&opts.Hold, "hold", 3*time.Minute, "length of the hold case")
	s.flags.StringVar(&opts.Profile, "profile", "", "write gatekeeper's last profiles to `FILE`.cpu and FILE.heap")
	defer s.close()
	if err := s.open(ctx, args); err != nil {
		return err
	}
	if *seconds < 1 || opts.Hold < time.Second {
		return errors.New("-seconds and -hold must be at least one second")
	}
	opts.Binary, opts.Settings, opts.Time = s.binary, s.settings, time.Duration(*seconds)*time.Second
	if opts.CPU, err = cost.ReserveCore(); err != nil {
		return err
	}
	recorded, err := report.Load(s.resultsPath())
	if err != nil {
		return err
	}

	fresh := make(report.Results)
	var failures error
	for _, c := range cost.Cases() {
		runs, err := measure(ctx, c, s.chosen[c.Name], s.runs, opts)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if len(runs) > 0 {
			fresh[c.Name] = runs
		}
		failures = errors.Join(failures, err)
	}
	return errors.Join(s.publish(fresh, recorded), failures)
}

// measure takes the peers in turn, round after round, and turns their order
// about each time, so that the machine's moods fall on all alike.
func measure(ctx context.Context, c cost.Case, peers []string, rounds int, opts cost.Options) (report.Runs, error) {
	runs := make(report.Runs)
	for range c.Rounds(rounds) {
		for _, name := range peers {
			run, err := c.Measure(ctx, name, opts)
			progress(c.Name, name, run, err)
			if err != nil {
				return nil, fmt.Errorf("%s failed through %s", c.Name, name)
			}
			runs[name] = append(runs[name], run)
		}
		slices.Reverse(peers)
	}
	return runs, nil
}
