package cutover

import (
	"context"
	"errors"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/store"
	"github.com/gatekeeper/gatekeeper/internal/words"
	"github.com/gatekeeper/gatekeeper/middleware"
)

// A Request asks for a switch.
type Request struct {
	To string `json:"to"`
	// Force goes on although shapes fail on the target.
	Force bool `json:"force"`
}

// Begin starts a switch on every replica, and returns at once. If one to the same
// target is under way, that is no error.
func (c *Controller) Begin(ctx context.Context, req Request) error {
	target, err := c.opts.Parse(req.To)
	if err != nil {
		return refuse(ErrInvalid, "the target %v", err)
	}
	to := target.String()
	return c.change(ctx, func(v view) (record, error) {
		switch rec := v.record; {
		case rec.phase.Active() && rec.to == to:
			return rec, nil
		case rec.phase.Active():
			return rec, refuse(ErrConflict, "a switch to %s is under way: wait for it to end, or abort it", rec.to)
		case c.run.active():
			return rec, refuse(ErrConflict, "this gate is still on its way to %s: try again in a moment", c.run.to)
		case to == c.Upstream().String():
			return rec, refuse(ErrInvalid, "the gate serves from %s already: give the address of the new instance", to)
		case len(v.strangers) > 0:
			return rec, refuse(ErrConflict, "%s is not the same on every replica (%s): switch when their update is over",
				c.opts.Setting, words.List(v.strangers))
		default:
			return record{
				from: c.Upstream().String(), to: to, phase: middleware.SwitchWarming,
				ID: newID(), By: c.id, Force: req.Force, Started: time.Now(),
			}, nil
		}
	})
}

// Abort ends the switch on every replica, if it has moved no client.
func (c *Controller) Abort(ctx context.Context) error {
	err := c.change(ctx, func(v view) (record, error) {
		switch rec := v.record; {
		case !rec.phase.Active():
			return rec, refuse(ErrConflict, "%v", middleware.ErrNoSwitch)
		case !v.abortable():
			return rec, refuse(ErrConflict, "%v", middleware.ErrSwitchCommitted)
		default:
			return rec.end(middleware.SwitchAborted, v.slowest()), nil
		}
	})
	// Without the store, this replica's report will end the switch when it is back.
	if errors.Is(err, ErrStore) && c.parts.Gate.AbortSwitch() == nil {
		c.hurry()
		return nil
	}
	return err
}

func (v view) abortable() bool {
	return v.record.phase == middleware.SwitchWarming ||
		v.record.phase.Active() && v.all(func(r report) bool { return r.Phase == middleware.SwitchStandby })
}

// change saves the record that edit makes of the current one, and acts on it.
func (c *Controller) change(ctx context.Context, edit func(view) (record, error)) error {
	if err := c.lock(ctx); err != nil {
		return err
	}
	defer c.unlock()
	if c.parts.Gate == nil || c.parts.Gate.Status().Draining {
		return refuse(ErrConflict, "the gate is starting or shutting down")
	}
	// A save that has begun must be seen through, or the caller would not know of it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*storeTimeout)
	defer cancel()
	for {
		c.observe()
		if c.exchange(ctx) != nil {
			return ErrStore
		}
		next, err := edit(c.view)
		if err != nil {
			return err
		}
		if err = c.save(ctx, next); err == nil {
			c.round(ctx)
			return nil
		}
		if !errors.Is(err, store.ErrConflict) {
			return ErrStore
		}
	}
}
