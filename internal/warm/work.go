package warm

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/riverqueue/river"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/internal/store"
)

const (
	heartbeatEvery = store.LeaseTime / 5
	countEvery     = 100 * time.Millisecond
	maxWorkers     = 1000
	// offerEvery is how often jobs are offered to the workers, and how often idle
	// workers look for them.
	offerEvery = 25 * time.Millisecond
)

// A Stage is what a process is doing about a run.
type Stage int

// The stages of a run.
const (
	Checking   Stage = iota // whether the target still has what an open run warmed
	Following               // another process holds the lease, or held it until just now
	Enqueueing              // the total is not known yet
	Warming
)

// A checkpoint is told of a run's progress, and stops the work with an error.
type checkpoint func(Stage, store.Jobs) error

// work claims a run, and works until it is finished or there is a reason to
// stop, which it returns. A run that is not finished can be claimed again.
func (w *Warmer) work(ctx context.Context, run store.RunID, check checkpoint) (err error) {
	lease, err := w.opts.Store.Claim(ctx, run)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	var helpers sync.WaitGroup
	helpers.Go(func() { stop(w.keepAlive(ctx, lease)) })
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		stop(nil)
		helpers.Wait()
		ctx, cancel := lastWords(ctx)
		defer cancel()
		_ = lease.Release(ctx, problem(err)) // Otherwise it expires.
	}()

	if err := w.walk(ctx, lease, check); err != nil {
		return err
	}
	worker := &worker{warmer: w, backlog: newBacklog(), stop: stop}
	err = lease.EachPending(ctx, func(j store.PendingJob) {
		shape := Identify(j.Definition)
		worker.backlog.add(j.ID, admission.Kind{Table: shape.Table, Subquery: shape.Subquery}, j.Usage)
	})
	if err != nil {
		return err
	}
	worker.backlog.start()
	helpers.Go(func() { w.offer(ctx, lease, worker.backlog) })
	worker.lastBusy.Store(new(time.Now()))
	queue, err := w.newQueue(run, worker)
	if err != nil {
		return err
	}
	// Only its own stop tells River that the jobs are not at fault.
	if err := queue.Start(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	defer func() {
		ctx, cancel := lastWords(ctx)
		defer cancel()
		_ = queue.StopAndCancel(ctx) // The next claim takes back what is left running.
	}()
	return w.supervise(ctx, lease, worker, check)
}

// problem returns what an operator should know of why the work on a run stopped.
// Other errors are routine, or may name the store's address.
func problem(err error) string {
	for _, known := range []error{ErrUnauthorized, ErrReadOnly, errDown} {
		if errors.Is(err, known) {
			return err.Error()
		}
	}
	return ""
}

// offer hands the backlog's jobs to the workers, a few at a time, so that the
// order can follow what the gate learns.
func (w *Warmer) offer(ctx context.Context, lease *store.Lease, b *backlog) {
	gate := w.opts.Gate
	for more := true; more; {
		var ids []int64
		b.learn(gate.Tables(), gate.Kinds())
		initial := gate.Status().Classes[admission.Initial]
		// In a fleet the share may be nothing until somebody waits for it.
		ids, more = b.take(max(min(initial.Window, initial.Limit), 1))
		for len(ids) > 0 && lease.Offer(ctx, ids) != nil {
			if pause.For(ctx, heartbeatEvery) != nil { // keepAlive gives up on a lost store.
				return
			}
		}
		if pause.For(ctx, offerEvery) != nil {
			return
		}
	}
}

// keepAlive renews a lease until it is lost, or the store has been away too long.
func (w *Warmer) keepAlive(ctx context.Context, lease *store.Lease) error {
	for renewed := time.Now(); ; {
		if err := pause.For(ctx, heartbeatEvery); err != nil {
			return err
		}
		switch err := lease.Renew(ctx); {
		case err == nil:
			renewed = time.Now()
		case errors.Is(err, store.ErrNotOwner) || time.Since(renewed) > w.patience:
			return fmt.Errorf("renew the run's lease: %w", err)
		}
	}
}

// walk enqueues the shapes that the run has not reached.
func (w *Warmer) walk(ctx context.Context, lease *store.Lease, check checkpoint) error {
	var queued int
	for {
		more, err := lease.Advance(ctx, func(tx *sql.Tx, batch []store.Shape) error {
			queued += len(batch)
			return w.enqueue(ctx, tx, lease.Run, batch)
		})
		if err != nil || !more {
			return err
		}
		if err := check(Enqueueing, store.Jobs{Queued: queued}); err != nil {
			return err
		}
	}
}

func (w *Warmer) newQueue(run store.RunID, worker *worker) (*river.Client[*sql.Tx], error) {
	workers := river.NewWorkers()
	river.AddWorker(workers, worker)
	// The gate is the throttle. A few workers more than it can admit keep a
	// waiter ready for each permit that comes back; it must have room for them all.
	limits := w.opts.Gate.Limits()
	count := min(withSpare(limits.Initial), limits.MaxWaiters, maxWorkers)
	return w.opts.Store.NewQueue(&river.Config{
		Workers:           workers,
		Queues:            map[string]river.QueueConfig{run.Queue(): {MaxWorkers: count}},
		PollOnly:          true,
		FetchCooldown:     10 * time.Millisecond,
		FetchPollInterval: offerEvery,
		// A job may wait behind clients for any time. The lease does the rescuing.
		JobTimeout: -1,
		// Jobs are deleted with their run, so that its counts stay true.
		CancelledJobRetentionPeriod: -1,
		CompletedJobRetentionPeriod: -1,
		DiscardedJobRetentionPeriod: -1,
		ReindexerSchedule:           river.NeverSchedule(),
		// River would log each failed query. The heartbeat reports a lost store.
		Logger: slog.New(slog.DiscardHandler),
	})
}

// supervise watches the table, which alone knows when every outcome is safe.
func (w *Warmer) supervise(ctx context.Context, lease *store.Lease, worker *worker, check checkpoint) error {
	for {
		start := time.Now()
		jobs, err := w.opts.Store.Jobs(ctx, lease.Run)
		rest := restAfter(start, countEvery)
		if err == nil { // If the store stays away, keepAlive gives up.
			if err := check(Warming, jobs); err != nil {
				return err
			}
			switch {
			case jobs.Pending() == 0:
				return lease.Finish(ctx)
			case jobs.Running > 0 && worker.idleFor(store.LeaseTime):
				// River drops the outcomes that it cannot save.
				_ = lease.TakeBack(ctx) // It is tried again in the next round.
			case jobs.Pending() == jobs.Retrying:
				rest = max(rest, time.Second)
			}
		}
		if err := pause.For(ctx, rest); err != nil {
			return err
		}
	}
}
