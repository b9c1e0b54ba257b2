package telemetry

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

const (
	summaryInterval = 10 * time.Second

	// maxLossRecords is how many lost responses get a record of their own in
	// one interval. The rest are counted.
	maxLossRecords = 5
)

// Log writes to l what an operator should know of g, until stop is called.
// Stop writes the last summary.
//
// The level follows what was lost. Error: a client lost its response, even if
// the process carried on. Warn: clients lose time, through a refusal, an outage
// or a new epoch, or lost a response by their own or an operator's doing. Info:
// nothing was lost.
//
// Each change of state is one record. Refusals are one summary in 10 seconds,
// and so are lost responses after the first few, so an overload cannot flood
// the log, and no request waits for it.
func Log(g *middleware.Gate, l *slog.Logger) (stop func()) {
	o := newLogObserver(g, l)
	g.Observe(o)

	var wg sync.WaitGroup
	wg.Go(o.run)
	return sync.OnceFunc(func() {
		close(o.stopped)
		wg.Wait()
	})
}

// logObserver is the observer behind [Log].
type logObserver struct {
	gate    *middleware.Gate
	logger  *slog.Logger
	dryRun  bool
	stopped chan struct{}
	losses  chan loss

	// Counts for this interval.
	refusals [][]atomic.Int64 // by class, then reason
	lost     atomic.Int64
	unlogged [2]atomic.Int64 // losses with no record of their own: warnings, errors
}

type loss struct {
	middleware.Release
	level slog.Level
	span  trace.SpanContext
}

func newLogObserver(g *middleware.Gate, l *slog.Logger) *logObserver {
	o := &logObserver{gate: g, logger: l, dryRun: g.Status().DryRun, stopped: make(chan struct{}), losses: make(chan loss, maxLossRecords)}
	for range admission.Classes() {
		o.refusals = append(o.refusals, make([]atomic.Int64, len(middleware.Reasons())))
	}
	return o
}

func (o *logObserver) Admitted(*http.Request, middleware.Permit) {}

func (o *logObserver) Refused(_ *http.Request, f middleware.Refusal) {
	o.refusals[f.Class][f.Reason].Add(1)
}

func (o *logObserver) Released(r *http.Request, p middleware.Release) {
	level, lost := lossLevel(p)
	if !lost {
		return
	}
	if o.lost.Add(1) <= maxLossRecords {
		p.Client, p.RequestID = o.gate.Client(r), middleware.RequestID(r)
		select {
		case o.losses <- loss{p, level, trace.SpanContextFromContext(r.Context())}:
			return
		default: // the log's reader is behind
		}
	}
	o.unloggedAt(level).Add(1)
}

// lossLevel tells whether a release lost its client a response, and how grave
// that is.
func lossLevel(p middleware.Release) (level slog.Level, lost bool) {
	switch {
	case p.Reason == middleware.Panicked, p.Cut == middleware.CutTimeout:
		return slog.LevelError, true
	case p.Cut == middleware.CutDraining:
		return 0, false // Drain's error tells of those that it had to cut
	case p.Cut == middleware.CutRecalled:
		return 0, false // it goes on at the new instance
	case p.Cut != "":
		return slog.LevelWarn, true
	default:
		// A request that failed before its client had anything is sent again, or
		// else refused and counted as such.
		return slog.LevelError, p.Reason == middleware.Failed && p.Status != 0
	}
}

func (o *logObserver) unloggedAt(level slog.Level) *atomic.Int64 {
	if level == slog.LevelError {
		return &o.unlogged[1]
	}
	return &o.unlogged[0]
}

func (o *logObserver) Changed(c middleware.Change) {
	select {
	case <-o.stopped:
		return
	default:
	}
	switch s := c.Status; c.Kind {
	case middleware.EpochChanged:
		o.logger.Warn("new epoch: shapes will be confirmed again", "epoch", s.Epoch, "cause", string(s.EpochCause))
	case middleware.UpstreamChanged:
		level := slog.LevelWarn
		if s.Upstream == protocol.Up {
			level = slog.LevelInfo
		}
		o.logger.Log(context.Background(), level, "upstream changed", "state", s.Upstream.String())
	case middleware.LimitsChanged:
		tables := o.gate.Tables()
		o.logger.Info("limits changed",
			"initial", s.Limits.Initial, "initial_min", s.Limits.InitialMin, "initial_target", s.Limits.InitialTarget.String(),
			"existing", s.Limits.Existing, "subset", s.Limits.Subset,
			"max_wait", s.Limits.MaxWait.String(), "max_waiters", s.Limits.MaxWaiters,
			"table_limits", tables.Limits, "table_priorities", tables.Priorities)
	case middleware.PauseChanged:
		o.logger.Info("pause changed", "paused", s.Paused)
	case middleware.DrainStarted:
		o.logger.Info("drain started")
	}
}

func (o *logObserver) run() {
	ticker := time.NewTicker(summaryInterval)
	defer ticker.Stop()
	for {
		select {
		case l := <-o.losses:
			o.logLoss(l)
		case <-ticker.C:
			o.summarize()
		case <-o.stopped:
			for len(o.losses) > 0 {
				o.logLoss(<-o.losses)
			}
			o.summarize()
			return
		}
	}
}

func (o *logObserver) logLoss(l loss) {
	attrs := append(permitFields(l.Permit),
		slog.String("client", l.Client),
		slog.String("reason", l.Reason.String()),
		slog.Int("status", l.Status),
		slog.Int64("bytes_sent", l.Bytes),
		slog.Int64("held_ms", l.Held.Milliseconds()),
	)
	if l.RequestID != "" {
		attrs = append(attrs, slog.String("request_id", l.RequestID))
	}
	if l.Cut != "" {
		attrs = append(attrs, slog.String("cut", string(l.Cut)))
	}
	o.logger.LogAttrs(trace.ContextWithSpanContext(context.Background(), l.span), l.level, "response lost", attrs...)
}

// summarize logs the interval's counts, and starts the next.
func (o *logObserver) summarize() {
	o.summarizeRefusals()

	o.lost.Store(0)
	for _, level := range []slog.Level{slog.LevelWarn, slog.LevelError} {
		if n := o.unloggedAt(level).Swap(0); n > 0 {
			o.logger.Log(context.Background(), level, "more responses lost", "count", n)
		}
	}
}

func (o *logObserver) summarizeRefusals() {
	var (
		total  int64
		counts []slog.Attr
	)
	for _, class := range admission.Classes() {
		for _, reason := range middleware.Reasons() {
			if n := o.refusals[class][reason].Swap(0); n > 0 {
				total += n
				counts = append(counts, slog.Int64(class.String()+"_"+reason.String(), n))
			}
		}
	}
	if total == 0 {
		return
	}
	counts = append([]slog.Attr{slog.Int64("count", total)}, counts...)
	if o.dryRun {
		o.logger.LogAttrs(context.Background(), slog.LevelInfo, "requests would have been refused", counts...)
		return
	}
	o.logger.LogAttrs(context.Background(), slog.LevelWarn, "requests refused", counts...)
}
