package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/gatekeeper/gatekeeper/bench/internal/herd"
	"github.com/gatekeeper/gatekeeper/bench/internal/peer"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
)

// stagger keeps the bursts of trials that run side by side apart.
const stagger = 3 * time.Second

// A trial is one scenario through one peer. Each gets a process of its own, for
// the descriptors.
type trial struct {
	Scenario, Peer string
	Options        herd.Options

	weight int64
}

func runHerd(ctx context.Context, args []string) error {
	s := newSuite("herd", herd.Tables())
	peerRuns := s.flags.Int("peer-runs", 1, "measurements of each case for peers other than gatekeeper")
	jobs := s.flags.Int64("jobs", 8, "measurements at once; they mostly sleep, but some count as 4 or 8")
	verbose := s.flags.Bool("v", false, "print the state twice a second, and gatekeeper's log")
	defer s.close()
	if err := s.open(ctx, args); err != nil {
		return err
	}
	if *jobs < 1 || *peerRuns < 1 {
		return errors.New("-jobs and -peer-runs must be at least 1")
	}
	recorded, err := report.Load(s.resultsPath())
	if err != nil {
		return err
	}

	opts := herd.Options{Binary: s.binary, Settings: s.settings, Verbose: *verbose}
	var trials []trial
	for _, scenario := range herd.Scenarios() {
		for _, name := range s.chosen[scenario.Name] {
			runs := *peerRuns
			if name == peer.Gatekeeper {
				runs = s.runs
			}
			trials = append(trials, slices.Repeat([]trial{{scenario.Name, name, opts, min(scenario.Weight(name), *jobs)}}, runs)...)
		}
	}
	slices.SortStableFunc(trials, func(a, b trial) int { return cmp.Compare(a.weight, b.weight) })
	fresh, failures := playAll(ctx, trials, *jobs)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}

	// These figures depend on the simulator's clock and hardly on the machine, so
	// the record stands in for peers that were not run.
	for name, runs := range fresh {
		for through, old := range recorded[name] {
			if runs[through] == nil {
				runs[through] = old
			}
		}
	}
	if err := s.publish(fresh, recorded); err != nil || !s.write || fresh[herd.Headline] == nil {
		return errors.Join(err, failures)
	}
	var chart bytes.Buffer
	if err := herd.Chart(&chart, fresh[herd.Headline]); err != nil {
		return err
	}
	return errors.Join(os.WriteFile(filepath.Join(s.root, "docs", "img", "recovery.svg"), chart.Bytes(), 0o644), failures)
}

// playAll runs trials side by side, up to a total weight of jobs.
func playAll(ctx context.Context, trials []trial, jobs int64) (report.Results, error) {
	var (
		slots    = semaphore.NewWeighted(jobs)
		running  sync.WaitGroup
		mu       sync.Mutex
		results  = make(report.Results)
		failures error
	)
	for i, t := range trials {
		if i > 0 {
			time.Sleep(stagger)
		}
		if slots.Acquire(ctx, t.weight) != nil {
			break
		}
		running.Go(func() {
			defer slots.Release(t.weight)
			run, err := t.spawn(ctx)
			mu.Lock()
			defer mu.Unlock()
			progress(t.Scenario, t.Peer, run, err)
			if err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s failed through %s", t.Scenario, t.Peer))
				return
			}
			results.Add(t.Scenario, t.Peer, run)
		})
	}
	running.Wait()
	return results, failures
}

// spawn has a child process call runTrial.
func (t trial) spawn(ctx context.Context) (run report.Run, err error) {
	order, err := json.Marshal(t)
	if err != nil {
		return run, err
	}
	child := exec.CommandContext(ctx, os.Args[0], "trial")
	child.Stdin, child.Stderr = bytes.NewReader(order), os.Stderr
	child.Cancel = func() error { return child.Process.Signal(os.Interrupt) } // it has a proxy to stop
	answer, err := child.Output()
	if err != nil {
		return run, err
	}
	err = json.Unmarshal(answer, &run)
	return run, err
}

func runTrial(ctx context.Context) error {
	var t trial
	if err := json.NewDecoder(os.Stdin).Decode(&t); err != nil {
		return err
	}
	for _, scenario := range herd.Scenarios() {
		if scenario.Name != t.Scenario {
			continue
		}
		run, err := scenario.Play(ctx, t.Peer, t.Options)
		if err != nil {
			return err
		}
		return json.NewEncoder(os.Stdout).Encode(run)
	}
	return fmt.Errorf("no scenario is called %q", t.Scenario)
}
