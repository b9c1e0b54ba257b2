package cutover

import (
	"context"
	"errors"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/store"
	"github.com/gatekeeper/gatekeeper/middleware"
)

const (
	// The pace of rounds.
	idleEvery   = time.Second
	activeEvery = 200 * time.Millisecond
	// storeTimeout bounds a round's calls of the store. Two fit in a lease.
	storeTimeout = 2 * time.Second
	// storeLimit is how long a switch that is not committed outlives the store.
	storeLimit = 30 * time.Second
)

var errNoStore = &middleware.SwitchError{
	Cause: "the state store stopped answering before any client had moved",
	Cure:  "switch again once it is back",
}

func (c *Controller) loop(ctx context.Context) {
	for {
		every := idleEvery
		if c.Status().Phase.Active() || c.parts.Gate.SwitchStatus().Phase.Active() {
			every = activeEvery
		}
		select {
		case <-time.After(every):
		case <-c.nudge:
		case <-ctx.Done():
			return
		}
		if c.lock(ctx) == nil {
			c.round(ctx)
			c.unlock()
		}
	}
}

// hurry begins the next round now.
func (c *Controller) hurry() {
	select {
	case c.nudge <- struct{}{}:
	default:
	}
}

func (c *Controller) round(ctx context.Context) {
	if c.parts.Gate.Status().Draining {
		return // its switch has stopped with it, which is no failure of the others'
	}
	c.observe()
	err := c.exchange(ctx)
	switch {
	case ctx.Err() != nil:
		return
	case err == nil:
		c.failing = time.Time{}
		c.follow()
	case c.failing.IsZero():
		c.failing = time.Now()
		if c.view.record.phase.Active() {
			c.opts.Logger.Warn("the switch waits for the store", "error", err)
		}
	case time.Since(c.failing) >= storeLimit && c.view.record.phase == middleware.SwitchWarming && c.run != nil:
		c.run.cancel(errNoStore)
	}
	c.publish()
}

// exchange reports, reads, and moves the record on.
func (c *Controller) exchange(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if err := c.report(ctx); err != nil {
		return err
	}
	if err := c.read(ctx); err != nil {
		return err
	}
	next, changed := c.view.advance()
	if !changed {
		return nil
	}
	err := c.save(ctx, next)
	if errors.Is(err, store.ErrConflict) {
		return c.read(ctx)
	}
	return err
}

// advance returns the record as the reports now have it.
func (v view) advance() (next record, changed bool) {
	r := v.record
	if !r.phase.Active() {
		return r, false
	}
	if ended, ok := v.find(func(r report) bool { return r.Phase == middleware.SwitchFailed || r.Phase == middleware.SwitchAborted }); ok {
		return r.end(ended.Phase, ended.Progress), true
	}
	if r.phase.Committed() {
		if !v.all(func(r report) bool { return r.Phase == middleware.SwitchDone }) {
			return r, false
		}
		return r.end(middleware.SwitchDone, v.slowest()), true
	}
	if _, ok := v.find(func(by report) bool { return by.replica == r.By }); !ok {
		// Nobody watches any more, and nobody could abort.
		return r.end(middleware.SwitchFailed, Progress{
			Problem: "the gate that began the switch stopped while it was warming, so nothing has changed",
			Cure:    "switch again",
		}), true
	}
	r.phase = middleware.SwitchMoving
	return r, v.all(func(r report) bool { return r.Ready })
}

func (r record) end(phase middleware.SwitchPhase, result Progress) record {
	r.phase, r.Ended, r.Result = phase, time.Now(), result
	return r
}
