package cutover

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
)

// retryEvery is how often a gate that is not where the record says tries to get there.
const retryEvery = 10 * time.Second

// A run is one switch of this replica's own gate.
type run struct {
	id     string // of the record that it serves
	to     string
	target *upstream               // nil if the run could not begin
	cancel context.CancelCauseFunc // ends it, and sends its clients back

	ready     atomic.Bool
	commit    func()
	committed bool // it has been told so

	progress Progress
	ended    time.Time
}

func (r *run) active() bool { return r != nil && r.ended.IsZero() }

// observe takes note of how far the gate has come.
func (c *Controller) observe() {
	r := c.run
	if !r.active() {
		return
	}
	was := r.progress.Phase
	if r.progress = progressOf(c.parts.Gate.SwitchStatus()); r.progress.Phase != was {
		c.log(r)
	}
	switch {
	case r.progress.Phase.Active():
		return
	case r.progress.Phase == middleware.SwitchDone:
		c.serving.Swap(r.target).proxy.Close()
	default:
		r.target.proxy.Close()
	}
	r.ended = time.Now()
	r.cancel(nil)
}

func (c *Controller) log(r *run) {
	p := r.progress
	logger := c.opts.Logger.With("phase", p.Phase, "from", c.Upstream().String(), "to", r.to, "shapes", p.Shapes)
	if p.Problem != "" {
		logger.Warn("switch stopped", "cause", p.Problem, "cure", p.Cure)
	} else {
		logger.Info("switch changed phase")
	}
}

// follow brings the gate into line with the record.
func (c *Controller) follow() {
	rec, r := c.view.record, c.run
	want := rec.serving()
	if rec.phase.Active() {
		want = rec.to
	}
	if r.active() {
		switch onTrack := r.id == rec.ID && r.to == want; {
		case onTrack && (r.committed || !rec.phase.Committed()):
		case onTrack && r.ready.Load():
			r.committed = true
			r.commit()
		case rec.version == 0 && r.committed:
			// The settings have replaced the record, which is no reason to go back.
		default:
			// The switch is off, or was committed while this replica counted as lost.
			r.cancel(nil)
			r.id = ""
			c.hurry()
		}
		return
	}
	tried := r != nil && r.id == rec.ID && r.to == want
	if rec.version == 0 || want == c.Upstream().String() || tried && (rec.phase.Active() || time.Since(r.ended) < retryEvery) {
		return
	}
	c.start(rec, want)
	c.hurry()
}

func (c *Controller) start(rec record, to string) {
	// The context is the run's own: to end it is to give the switch up.
	ctx, cancel := context.WithCancelCause(context.Background())
	commit := make(chan struct{})
	r := &run{
		id:        rec.ID,
		to:        to,
		cancel:    cancel,
		commit:    sync.OnceFunc(func() { close(commit) }),
		committed: rec.phase != middleware.SwitchWarming,
	}
	opts := middleware.SwitchOptions{
		ID:     rec.ID,
		Force:  rec.Force,
		Resume: r.committed,
		Commit: func(ctx context.Context) error {
			r.ready.Store(true)
			c.hurry()
			select {
			case <-commit:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		},
	}
	if c.parts.Recorded && rec.By == c.id {
		opts.Recorded = c.recorded
	}

	c.run = r
	if err := c.launch(ctx, r, opts); err != nil {
		r.progress = Progress{Phase: middleware.SwitchFailed, Problem: err.Error(), Cure: "correct that, and switch again"}
		r.ended = time.Now()
		c.log(r)
	}
	c.observe()
}

func (c *Controller) launch(ctx context.Context, r *run, opts middleware.SwitchOptions) error {
	u, err := c.opts.Parse(r.to)
	if err != nil {
		return fmt.Errorf("the target %w", err)
	}
	proxy, err := c.opts.Connect(u)
	if err != nil {
		return err
	}
	opts.To = proxy
	if err := c.parts.Gate.StartSwitch(ctx, opts); err != nil {
		proxy.Close()
		return err
	}
	r.target = &upstream{u, proxy}
	return nil
}

// ownReport is this replica's part in the switch that it last read of.
func (c *Controller) ownReport() report {
	rec, r := c.view.record, c.run
	switch {
	case r != nil && r.id == rec.ID:
		return report{Switch: r.id, Ready: r.ready.Load() || r.committed, Progress: r.progress}
	case !r.active() && rec.to == c.Upstream().String():
		return report{Switch: rec.ID, Ready: true, Progress: Progress{Phase: middleware.SwitchDone, MayStop: true}}
	default:
		return report{}
	}
}
