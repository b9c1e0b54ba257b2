// Package warm creates Electric shapes on an upstream before clients ask for
// them.
//
// A [Recorder] watches a gate and keeps the definitions in use in the store. A
// run turns each into a job on a River queue. A [Warmer] works the jobs, the most
// used and the cheapest first, by sending ordinary requests through a gate, so
// that they are paced by its initial bucket and wait behind its clients.
//
// All progress is in the store. One process at a time holds a run's lease, and
// whoever claims it next goes on from there. A job may be worked twice, which
// costs one cheap read.
//
// A definition may be personal, so no error, log line or metric quotes one, or
// quotes the upstream, which may echo it.
package warm

import (
	"context"
	"database/sql"
	"log/slog"
	"net/http"
	"time"

	"github.com/riverqueue/river"

	"github.com/gatekeeper/gatekeeper/internal/store"
	"github.com/gatekeeper/gatekeeper/middleware"
)

// Options configures a [Warmer] or a [Recorder].
type Options struct {
	Store  *store.Shard
	Logger *slog.Logger
	// Target names the upstream in the store. It holds no credential.
	Target string
	// Serving, if set, takes Target's place in a gate that can switch. It returns
	// the instance in use, or "" during a switch.
	Serving func() string
	// Retention is how long a run's jobs are kept after it.
	Retention time.Duration

	// Gate, and Upstream behind it, carry a Warmer's requests, with Secret.
	Gate     *middleware.Gate
	Upstream http.Handler
	Secret   string
	// Live reaches the instance that clients use. [Warmer.Run] forgets a shape that
	// both it and the target reject. If it is nil, none is forgotten.
	Live http.Handler
	// LastUse tells [Warmer.Auto] when a client was last served. If it is nil, the
	// gate counts as idle.
	LastUse func() time.Time

	// A Recorder keeps at most Capacity shapes, each until Expiry after its last
	// use. It leaves out requests that have one of the KeyHeaders.
	Capacity   int
	Expiry     time.Duration
	KeyHeaders []string
}

func (o Options) serving() string {
	if o.Serving == nil {
		return o.Target
	}
	return o.Serving()
}

// A Warmer warms one target.
type Warmer struct {
	opts  Options
	queue *river.Client[*sql.Tx]

	backoff func(retry int) time.Duration
	// patience is how long Run waits for a retry, the target or the store.
	patience time.Duration
}

// New returns a Warmer, which starts nothing by itself.
func New(opts Options) *Warmer {
	return &Warmer{opts: opts, queue: newClient(opts.Store), backoff: backoff, patience: time.Minute}
}

// newClient returns a River client that inserts and lists, and works nothing.
func newClient(shard *store.Shard) *river.Client[*sql.Tx] {
	queue, err := shard.NewQueue(&river.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		panic(err) // River checks only the config, which is constant.
	}
	return queue
}

// restAfter returns how long to wait before repeating a query that began at
// start, so that counting a large run takes at most a twentieth of the store's
// time. It is at least floor, and at most 5 s.
func restAfter(start time.Time, floor time.Duration) time.Duration {
	return min(max(20*time.Since(start), floor), 5*time.Second)
}

// lastWords returns a context for what must be tried even though ctx has ended.
func lastWords(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
}

// A task is something repeated in the background. It logs when it starts to
// fail and when it works again, and not each failure.
type task struct {
	name    string
	logger  *slog.Logger
	failing bool
}

func (t *task) note(ctx context.Context, err error) {
	switch {
	case ctx.Err() != nil:
		return
	case err != nil && !t.failing:
		t.logger.Error("background task is failing, and will be retried", "task", t.name, "error", err)
	case err == nil && t.failing:
		t.logger.Info("background task works again", "task", t.name)
	}
	t.failing = err != nil
}
