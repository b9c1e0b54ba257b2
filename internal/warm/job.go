package warm

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/gatekeeper/gatekeeper/internal/store"
)

const maxRetries = 16

var errDraining = errors.New("the gate is draining")

// A job warms one shape. Its kind and fields are part of the store's format.
type job struct {
	Definition string `json:"definition"`
}

func (job) Kind() string { return "warm_shape" }

// enqueue adds a job for each shape that has none in the run, in any state. It is
// pending until the [backlog] chooses it.
func (w *Warmer) enqueue(ctx context.Context, tx *sql.Tx, run store.RunID, shapes []store.Shape) error {
	opts := river.InsertOpts{
		Pending:     true,
		Queue:       run.Queue(),
		MaxAttempts: 1 + maxRetries,
		UniqueOpts:  river.UniqueOpts{ByQueue: true, ByArgs: true, ByState: rivertype.JobStates()},
	}
	jobs := make([]river.InsertManyParams, len(shapes))
	now := time.Now()
	for i, shape := range shapes {
		own := opts
		own.Metadata = fmt.Appendf(nil, `{"usage":%.3f}`, shape.UsageAt(now))
		jobs[i] = river.InsertManyParams{Args: job{shape.Definition}, InsertOpts: &own}
	}
	_, err := w.queue.InsertManyFastTx(ctx, tx, jobs)
	return err
}

// backoff returns the wait before retry n, from 0. Its last term keeps the late
// retries of jobs that failed together from coming back together.
func backoff(n int) time.Duration {
	base := time.Duration(n*n*n*n) * time.Second
	return base + 15*time.Second + rand.N(10*time.Second)*time.Duration(n+1) + rand.N(base/2+1)
}

// A worker works the jobs of one lease.
type worker struct {
	river.WorkerDefaults[job]
	warmer  *Warmer
	backlog *backlog
	stop    context.CancelCauseFunc // the work on the run

	warmed     atomic.Int64
	busy       atomic.Int64
	lastBusy   atomic.Pointer[time.Time]
	retryAfter sync.Map // from a job's ID to its time.Duration, between Work and NextRetry
}

func (k *worker) Work(ctx context.Context, j *river.Job[job]) error {
	k.busy.Add(1)
	defer func() {
		k.lastBusy.Store(new(time.Now()))
		k.busy.Add(-1)
		k.backlog.done(j.ID)
	}()

	handle, err := k.warmer.snapshot(ctx, j.Args.Definition)
	if err == nil {
		if opts := k.warmer.opts; k.warmed.Add(1) <= store.MaxWitnesses {
			// The shape is warm whether or not this succeeds.
			_ = opts.Store.AddWitnesses(ctx, opts.Target, store.Witness{Definition: j.Args.Definition, Handle: handle})
		}
		return nil
	}
	if k.warmer.opts.Gate.Status().Draining {
		err = errDraining
	}
	f, ok := errors.AsType[*failure](err)
	switch {
	case !ok || ctx.Err() != nil:
		// The shape is not to blame. To River, a job that ends with its stop has
		// used no attempt; and one that waits for it lets no further job start.
		k.stop(err)
		<-ctx.Done()
		return ctx.Err()
	case f.permanent:
		return river.JobCancel(f)
	case j.Attempt < j.MaxAttempts:
		k.retryAfter.Store(j.ID, f.retryAfter)
	}
	return f
}

func (k *worker) NextRetry(j *river.Job[job]) time.Time {
	stored, _ := k.retryAfter.LoadAndDelete(j.ID)
	floor, _ := stored.(time.Duration)
	return time.Now().Add(max(k.warmer.backoff(j.Attempt-1), floor))
}

// idleFor reports whether no job has been worked for d.
func (k *worker) idleFor(d time.Duration) bool {
	return k.busy.Load() == 0 && time.Since(*k.lastBusy.Load()) > d
}
