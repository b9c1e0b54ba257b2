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
	// Witnesses are asked after each epoch, and every checkEvery for a redeploy
	// that no client was there to notice.
	checkEvery = time.Minute
	// That interval doubles, up to maxCheckEvery, while each check finds a loss:
	// an Electric that evicts shapes must not be warmed in a loop.
	maxCheckEvery = 24 * time.Hour
	epochPoll     = 250 * time.Millisecond
	// claimEvery is how often the store is asked for a run without an owner, and
	// how soon a failed check is repeated.
	claimEvery = 5 * time.Second
	// refusedFor is how long a refused secret is left untried.
	refusedFor = 10 * time.Minute

	causeWitnesses middleware.EpochCause = "witnesses"
)

// Auto warms the target whenever it has lost its shapes, and takes over the
// target's runs that have no owner, until ctx ends.
func (w *Warmer) Auto(ctx context.Context) {
	w.opts.Logger.Info("warming automatically", "check_every", checkEvery, "claim_every", claimEvery)
	begun := make(chan struct{}, 1)
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { w.watch(ctx, begun) })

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
	if run == 0 {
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
		return nil
	})
	if errors.Is(err, store.ErrNotOwner) {
		return nil
	}
	if err != nil {
		return err
	}
	w.opts.Logger.Info("warming run finished", "run", run, "warmed", last.Warmed, "failed", last.Failed, "took", time.Since(start).Round(time.Millisecond))
	causes, err := w.causes(ctx, run)
	for _, c := range causes {
		w.opts.Logger.Warn("shapes could not be warmed", "run", run, "cause", c.Text, "shapes", c.Shapes, "examples", c.Examples)
	}
	return err
}

// watch begins a run whenever one is needed, and says so on begun.
func (w *Warmer) watch(ctx context.Context, begun chan<- struct{}) {
	var (
		checking = task{name: "checking the upstream's shapes", logger: w.opts.Logger}
		checked  time.Time
		interval = checkEvery
		epoch    uint64 // the gate's when it last checked
	)
	for rest := epochPoll; pause.For(ctx, rest) == nil; {
		rest = epochPoll
		status := w.opts.Gate.Status()
		doubted := checked.IsZero() || status.Epoch != epoch
		if status.Upstream != protocol.Up || status.Draining || !doubted && time.Since(checked) < interval {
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
			w.opts.Gate.StartEpoch(causeWitnesses) // or it would let the creations pass as reads
		}
		if reason != "" {
			w.opts.Logger.Info("warming run begun", "reason", reason)
			select {
			case begun <- struct{}{}:
			default:
			}
		}
		checked, epoch = time.Now(), status.Epoch
	}
}

// beginIfNeeded returns why it began a run, if it did. A target without
// witnesses gets one only when doubted, at a start or in a new epoch: a run
// that warms nothing leaves none, and would repeat for ever.
func (w *Warmer) beginIfNeeded(ctx context.Context, doubted bool) (reason string, err error) {
	lost, err := w.checkWitnesses(ctx)
	if lost {
		return "the upstream has lost its shapes", nil
	}
	if err != nil || !doubted {
		return "", err
	}
	if begun, err := w.opts.Store.BeginIfUnknown(ctx, w.opts.Target); !begun {
		return "", err
	}
	return "the upstream is not known to have the shapes", nil
}
