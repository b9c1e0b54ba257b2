package warm

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/internal/store"
	"github.com/gatekeeper/gatekeeper/protocol"
)

const (
	// followEvery is how often a run that another process holds is looked at.
	followEvery = 500 * time.Millisecond
	// maxRuns bounds how often Run starts again because its work was lost.
	maxRuns = 3
	// readOnlyFor is how long a target may be read-only, as Electric is for a moment
	// when it starts.
	readOnlyFor = time.Second
)

// ErrReadOnly stops a run, since waiting will not help.
var ErrReadOnly = errors.New("the target is read-only, because another Electric holds its replication slot: " +
	"give it an ELECTRIC_REPLICATION_STREAM_ID and storage of its own. " +
	"If it is meant to share the other's storage, it has the shapes already, and needs only gatekeeper switch")

var (
	// errLater ends the wait for a run whose only pending jobs are distant retries.
	errLater = errors.New("no retry is due soon")
	errDown  = errors.New("the target has been down")
)

// Progress is how far a run has come.
type Progress struct {
	Run   store.RunID
	Stage Stage
	store.Jobs
	Target protocol.Health
}

// A Report is where [Warmer.Run] left a run.
type Report struct {
	Run store.RunID
	store.Jobs
	// Forgotten counts the failed jobs whose shape the live upstream rejects too.
	Forgotten int
	// Unasked is why the live upstream could not say whether it does.
	Unasked error
	Causes  []Cause // of the other jobs that failed, and of those that wait for a retry
}

// Run warms every shape. It resumes the target's open run, unless the target
// has since lost what that had warmed, and else begins one. While another
// process works on the run it follows, ready to take over.
//
// It returns when the run is finished or only distant retries are left, which
// is no error. With an error, the report holds what could still be read.
func (w *Warmer) Run(ctx context.Context, progress func(Progress)) (Report, error) {
	if err := w.opts.Store.PruneRuns(ctx, w.opts.Retention); err != nil {
		return Report{}, err
	}
	running, stop := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	watching.Go(func() { w.opts.Gate.Watch(running) })
	watching.Go(func() { stop(w.watchTarget(running)) })
	run, err := w.run(running, progress)
	if err != nil && running.Err() != nil {
		err = context.Cause(running)
	}
	stop(nil)
	watching.Wait()
	if run == 0 {
		return Report{}, err
	}

	report, live := Report{Run: run}, w.opts.Live
	if err != nil {
		live = nil
		var cancel context.CancelFunc
		ctx, cancel = lastWords(ctx)
		defer cancel()
	}
	var readErr error
	if report.Jobs, readErr = w.opts.Store.Jobs(ctx, run); readErr == nil {
		readErr = w.review(ctx, &report, live)
	}
	if err == nil {
		err = readErr
	}
	return report, err
}

// run returns the last run that it attended.
func (w *Warmer) run(ctx context.Context, progress func(Progress)) (run store.RunID, err error) {
	if run, err = w.opts.Store.OpenRun(ctx, w.opts.Target); run != 0 {
		progress(Progress{Run: run, Stage: Checking})
		_, err = w.checkWitnesses(ctx)
	}
	if err != nil {
		return run, err
	}
	next, err := w.opts.Store.Begin(ctx, w.opts.Target)
	for runs := 0; next != 0 && err == nil; runs++ {
		if runs == maxRuns {
			return run, fmt.Errorf("the target lost its shapes during each of %d runs, so it keeps restarting or cannot hold them all", runs)
		}
		if run != 0 && run != next {
			w.opts.Gate.StartEpoch(causeWitnesses) // or it would let the creations pass as reads
		}
		run = next
		if err := w.attend(ctx, run, progress); errors.Is(err, errLater) {
			return run, nil
		} else if err != nil {
			return run, err
		}
		// The target may have restarted meanwhile, too quickly for the gate to see.
		if _, err := w.checkWitnesses(ctx); err != nil {
			return run, err
		}
		next, err = w.opts.Store.OpenRun(ctx, w.opts.Target)
	}
	return run, err
}

// attend works on a run, or follows it, until it has ended.
func (w *Warmer) attend(ctx context.Context, run store.RunID, progress func(Progress)) error {
	check := func(stage Stage, jobs store.Jobs) error {
		progress(Progress{run, stage, jobs, w.opts.Gate.Status().Upstream})
		return w.unlessLater(ctx, run, jobs)
	}
	for {
		if err := w.work(ctx, run, check); !errors.Is(err, store.ErrNotOwner) {
			return err
		}
		if open, err := w.opts.Store.OpenRun(ctx, w.opts.Target); open != run || err != nil {
			return err
		}
		start := time.Now()
		jobs, err := w.opts.Store.Jobs(ctx, run)
		rest := restAfter(start, followEvery)
		if err == nil {
			err = check(Following, jobs)
		}
		if err == nil {
			err = pause.For(ctx, rest)
		}
		if err != nil {
			return err
		}
	}
}

// watchTarget returns once the target has been unable to create shapes for too
// long. The gate holds the jobs meanwhile, so an outage uses up no attempts.
func (w *Warmer) watchTarget(ctx context.Context) error {
	for up := time.Now(); ; {
		if err := pause.For(ctx, statusEvery); err != nil {
			return err
		}
		switch status := w.opts.Gate.Status(); {
		case status.Upstream == protocol.Up:
			up = time.Now()
		case status.Upstream == protocol.ReadOnly && time.Since(status.UpstreamSince) > readOnlyFor:
			return ErrReadOnly
		case time.Since(up) > w.patience:
			return fmt.Errorf("%w for %s", errDown, w.patience)
		}
	}
}
