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
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/gatekeeper/gatekeeper/bench/internal/peer"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
)

const (
	// stagger keeps the bursts of trials that run side by side apart.
	stagger = 3 * time.Second
	// trialArg makes a command play the one trial that its standard input names.
	trialArg = "trial"
)

// A trial is one case played through one peer. Each gets a process of its own, for
// the descriptors.
type trial struct {
	Case, Peer string
	Binary     string   // gatekeeper's
	Settings   []string // added to its own
	Verbose    bool
}

// A plan is a command whose trials mostly wait on the simulator's clock, so that
// they can run side by side.
type plan struct {
	name   string
	page   string // the file under docs that has the tables; default benchmarks.md
	tables []report.Table
	play   func(context.Context, trial) (report.Run, error)

	runs   int                                         // default of -runs; 3 if unset
	jobs   int64                                       // default of -jobs; 8 if unset
	weight func(trial) int64                           // how many jobs a trial counts as; 1 if unset
	draw   func(docs string, all report.Results) error // if set, writes charts under -write
}

func (p plan) run(ctx context.Context, args []string) error {
	if slices.Equal(args, []string{trialArg}) {
		return p.playOne(ctx)
	}
	s := newSuite(p.name, p.tables)
	s.page = cmp.Or(p.page, s.page)
	s.runs = cmp.Or(p.runs, s.runs)
	s.flags.Lookup("runs").DefValue = fmt.Sprint(s.runs)
	peerRuns := s.flags.Int("peer-runs", 1, "measurements of each case for peers other than gatekeeper")
	jobs := s.flags.Int64("jobs", cmp.Or(p.jobs, 8), "measurements at once; a heavy one counts as several")
	verbose := s.flags.Bool("v", false, "print the state as it changes, and gatekeeper's log")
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

	fresh, failures := p.playAll(ctx, s.trials(*peerRuns, *verbose), *jobs)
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
	if err := s.publish(fresh, recorded); err != nil || !s.write || p.draw == nil {
		return errors.Join(err, failures)
	}
	return errors.Join(p.draw(s.docs(), recorded), failures)
}

func (s *suite) trials(peerRuns int, verbose bool) (trials []trial) {
	for _, table := range s.tables {
		for _, c := range table.Cases {
			for _, name := range s.chosen[c.Name] {
				runs := peerRuns
				if name == peer.Gatekeeper {
					runs = s.runs
				}
				trials = append(trials, slices.Repeat([]trial{{c.Name, name, s.binary, s.settings, verbose}}, runs)...)
			}
		}
	}
	return trials
}

// playAll runs trials side by side, the light ones first, up to a total weight of jobs.
func (p plan) playAll(ctx context.Context, trials []trial, jobs int64) (report.Results, error) {
	weight := func(t trial) int64 {
		if p.weight == nil {
			return 1
		}
		return min(p.weight(t), jobs)
	}
	slices.SortStableFunc(trials, func(a, b trial) int { return cmp.Compare(weight(a), weight(b)) })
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
		if slots.Acquire(ctx, weight(t)) != nil {
			break
		}
		running.Go(func() {
			defer slots.Release(weight(t))
			run, err := p.spawn(ctx, t)
			mu.Lock()
			defer mu.Unlock()
			progress(t.Case, t.Peer, run, err)
			if err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s failed through %s", t.Case, t.Peer))
				return
			}
			results.Add(t.Case, t.Peer, run)
		})
	}
	running.Wait()
	return results, failures
}

// spawn has a child process call playOne.
func (p plan) spawn(ctx context.Context, t trial) (run report.Run, err error) {
	order, err := json.Marshal(t)
	if err != nil {
		return run, err
	}
	child := exec.CommandContext(ctx, os.Args[0], p.name, trialArg)
	child.Stdin, child.Stderr = bytes.NewReader(order), os.Stderr
	child.Cancel = func() error { return child.Process.Signal(os.Interrupt) } // it has a proxy to stop
	answer, err := child.Output()
	if err != nil {
		return run, err
	}
	err = json.Unmarshal(answer, &run)
	return run, err
}

func (p plan) playOne(ctx context.Context) error {
	var t trial
	if err := json.NewDecoder(os.Stdin).Decode(&t); err != nil {
		return err
	}
	run, err := p.play(ctx, t)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(run)
}
