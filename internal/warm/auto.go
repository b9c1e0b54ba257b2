package warm

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/internal/store"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

const (
	// While clients are served, witnesses are asked every checkEvery, for a loss
	// that none of them was placed to show.
	checkEvery = time.Minute
	// That interval doubles, up to maxCheckEvery, while each check finds a loss:
	// an Electric that evicts shapes must not be warmed in a loop.
	maxCheckEvery = 24 * time.Hour
	// statusEvery is how often the gate's state is looked at.
	statusEvery = 250 * time.Millisecond
	// claimEvery is how often the store is asked for a run without an owner, and
	// how soon a failed check is repeated.
	claimEvery = 5 * time.Second
	// refusedFor is how long a refused secret is left untried.
	refusedFor = 10 * time.Minute

	causeWitnesses middleware.EpochCause = "witnesses"
)

// Auto warms the instance in use whenever it has lost its shapes, and takes over
// its runs that have no owner, until ctx ends. It rests during a switch, which
// does its own warming.
func (w *Warmer) Auto(ctx context.Context) {
	w.opts.Logger.Info("warming automatically", "check_every", checkEvery, "claim_every", claimEvery)
	for atStart := true; pause.For(ctx, statusEvery) == nil; atStart = false {
		instance := *w
		if instance.opts.Target = w.opts.serving(); instance.opts.Target == "" {
			continue
		}
		serving, stop := context.WithCancel(ctx)
		begun := make(chan struct{}, 1)
		var working sync.WaitGroup
		working.Go(func() { instance.workOpenRuns(serving, begun) })
		working.Go(func() { instance.watch(serving, atStart, begun) })
		for w.opts.serving() == instance.opts.Target && pause.For(ctx, statusEvery) == nil {
			continue
		}
		stop()
		working.Wait()
	}
}

func (w *Warmer) workOpenRuns(ctx context.Context, begun <-chan struct{}) {
	warming := task{name: "warming", logger: w.opts.Logger}
	for {
		err := w.workOpenRun(ctx)
		if ctx.Err() != nil || errors.Is(err, errDraining) {
			return
		}
		warming.note(ctx, err)
		select {
		case <-begun:
		case <-time.After(retryIn(err)):
		case <-ctx.Done():
		}
	}
}

func retryIn(err error) time.Duration {
	if errors.Is(err, ErrUnauthorized) {
		return refusedFor
	}
	return claimEvery
}

func (w *Warmer) workOpenRun(ctx context.Context) error {
	run, err := w.opts.Store.OpenRun(ctx, w.opts.Target)
	if run == 0 || w.retriesAreDistant(ctx, run) {
		return err
	}
	var (
		start   = time.Now()
		started sync.Once
		last    store.Jobs
	)
	err = w.work(ctx, run, func(stage Stage, jobs store.Jobs) error {
		if last = jobs; stage == Warming {
			started.Do(func() { w.opts.Logger.Info("warming run under way", "run", run, "pending", jobs.Pending()) })
		}
		return w.unlessLater(ctx, run, jobs)
	})
	switch {
	case errors.Is(err, store.ErrNotOwner):
		return nil
	case errors.Is(err, errLater):
		w.opts.Logger.Info("warming run waits for retries", "run", run, "warmed", last.Warmed, "retrying", last.Retrying)
	case err != nil:
		return err
	default:
		w.opts.Logger.Info("warming run finished", "run", run, "warmed", last.Warmed, "failed", last.Failed, "took", time.Since(start).Round(time.Millisecond))
	}
	report := Report{Run: run}
	err = w.review(ctx, &report, w.opts.Upstream)
	if report.Forgotten > 0 {
		w.opts.Logger.Info("forgot shapes that the upstream rejects", "run", run, "shapes", report.Forgotten)
	}
	for _, c := range report.Causes {
		w.opts.Logger.Warn("shapes could not be warmed", "run", run, "cause", c.Text, "shapes", c.Shapes, "examples", c.Examples)
	}
	return err
}

// watch begins a run whenever one is needed, and says so on begun.
//
// Any request for a shape wakes a database that has scaled to zero. So an idle
// upstream is asked only when there is reason for doubt: at the gate's start, in
// a new epoch, and when the upstream is back, which the health check shows with
// no client there.
func (w *Warmer) watch(ctx context.Context, atStart bool, begun chan<- struct{}) {
	var (
		checking = task{name: "checking the upstream's shapes", logger: w.opts.Logger}
		checked  = time.Now()
		interval = checkEvery
		last     = w.opts.Gate.Status() // when it last checked
	)
	for rest := time.Duration(0); pause.For(ctx, rest) == nil; {
		rest = statusEvery
		status := w.opts.Gate.Status()
		doubted := atStart || status.Epoch != last.Epoch || !status.UpstreamSince.Equal(last.UpstreamSince)
		due := time.Since(checked) >= interval && w.opts.LastUse != nil && w.opts.LastUse().After(checked)
		if status.Upstream != protocol.Up || status.Draining || !doubted && !due {
			continue
		}
		reason, err := w.beginIfNeeded(ctx, doubted)
		if checking.note(ctx, err); err != nil {
			rest = retryIn(err)
			continue
		}
		if !doubted && reason == "" {
			interval = checkEvery
		} else if !doubted {
			interval = min(2*interval, maxCheckEvery)
		}
		if reason == reasonLost {
			// The gate must not let the creations pass as reads. An epoch that the
			// check itself has caused is no reason for another check.
			if !atStart && w.opts.Gate.Status().Epoch == last.Epoch {
				w.opts.Gate.StartEpoch(causeWitnesses)
			}
			status.Epoch = w.opts.Gate.Status().Epoch
		}
		if reason != "" {
			w.opts.Logger.Info("warming run begun", "reason", reason)
			select {
			case begun <- struct{}{}:
			default:
			}
		}
		checked, last, atStart = time.Now(), status, false
	}
}

// The reasons for which a run begins.
const (
	reasonLost    = "the upstream has lost its shapes"
	reasonUnknown = "the upstream is not known to have the shapes"
)

// beginIfNeeded returns why it began a run, if it did. A target without
// witnesses gets one only when doubted: a run that warms nothing leaves none, and
// would repeat for ever.
func (w *Warmer) beginIfNeeded(ctx context.Context, doubted bool) (reason string, err error) {
	lost, err := w.checkWitnesses(ctx)
	if lost {
		return reasonLost, nil
	}
	if err != nil || !doubted {
		return "", err
	}
	if begun, err := w.opts.Store.BeginIfUnknown(ctx, w.opts.Target); !begun {
		return "", err
	}
	return reasonUnknown, nil
}
