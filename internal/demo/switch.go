package demo

import (
	"context"
	"errors"
	"fmt"

	"github.com/gatekeeper/gatekeeper/internal/cutover"
	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// A move is a switch to a second simulated instance.
type move struct {
	controller *cutover.Controller
	to         instance
}

// Switch starts a second instance on the same database, and has the controller
// move the gate to it. It returns at once. The demo stops whichever instance is
// left over.
func (d *Demo) Switch(ctx context.Context, c *cutover.Controller) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case !d.running:
		return errors.New("the demo is still playing its comparison; try again when that has ended")
	case d.move != nil:
		return errors.New("a switch is under way")
	}
	to, err := listen(d.gated.electric.Sibling())
	if err != nil {
		return err
	}
	if err := c.Begin(ctx, cutover.Request{To: to.server.URL}); err != nil {
		to.server.Close()
		return err
	}
	d.move = &move{c, to}
	return nil
}

// followSwitch ends a switch that is over, and says how it went.
func (d *Demo) followSwitch() {
	d.mu.Lock()
	defer d.mu.Unlock()
	m := d.move
	if m == nil {
		return
	}
	status := m.controller.Status()
	if status.Phase.Active() {
		return
	}
	d.move = nil
	if status.Upstream != m.to.server.URL {
		m.to.server.Close()
		d.screen.say(status.Summary)
		return
	}
	d.gated.server.Close()
	d.gated.instance = m.to
	d.screen.say(fmt.Sprintf("Switched %d shapes to a second Electric in %s, and stopped the first: %d failed snapshots",
		status.Shapes, seconds(status.Ended.Sub(status.Started)), m.to.electric.Stats().Failed))
}

// An instance is a simulated Electric on a port of its own.
type instance struct {
	electric *sim.Electric
	server   *sim.Server
}

func listen(electric *sim.Electric) (instance, error) {
	server, err := sim.Listen(electric)
	return instance{electric, server}, err
}
