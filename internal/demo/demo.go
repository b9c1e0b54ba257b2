// Package demo is the show that "gatekeeper demo" puts on: one redeploy of a
// simulated Electric with and without the gate, and then live traffic to try
// the gate on. Every figure that it prints is measured as it runs.
package demo

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
)

// Options configures a [Demo].
type Options struct {
	Clients  int           // two in three follow a shape of their own, and the rest share
	Snapshot time.Duration // what the mean shape takes to create
	Compare  bool          // begin with the redeploy

	Out     io.Writer
	Animate bool // Out is a terminal, on which lines can be redrawn
	Colour  bool
}

// Demo owns the simulator that the gate is to stand in front of.
type Demo struct {
	opts     Options
	screen   *screen
	gated    *site
	redeploy chan struct{}

	mu      sync.Mutex // also guards changes of the gated instance
	running bool       // the comparison is over
	move    *move
}

// New starts the simulator. [Demo.Close] ends it.
func New(opts Options) (*Demo, error) {
	gated, err := newSite(opts)
	if err != nil {
		return nil, err
	}
	return &Demo{
		opts:     opts,
		screen:   &screen{out: opts.Out, animate: opts.Animate, colour: opts.Colour},
		gated:    gated,
		redeploy: make(chan struct{}, 1),
	}, nil
}

// UpstreamURL is the simulator's address.
func (d *Demo) UpstreamURL() string { return d.gated.server.URL }

// Redeploy asks for a restart of the simulator without its shapes, and returns
// at once. One that is asked for during the comparison comes after it.
func (d *Demo) Redeploy() {
	select {
	case d.redeploy <- struct{}{}:
	default:
	}
}

// Run sends clients through the gate at gateURL until ctx ends, which is no error.
func (d *Demo) Run(ctx context.Context, gateURL, adminURL string) error {
	err := d.run(ctx, gateURL, adminURL)
	if ctx.Err() != nil {
		d.screen.say("")
		return nil
	}
	return err
}

// Close ends the clients and the simulators. Call it after Run has returned.
func (d *Demo) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.running = false
	d.gated.close()
	if d.move != nil {
		d.move.to.server.Close()
	}
}

func (d *Demo) run(ctx context.Context, gateURL, adminURL string) error {
	shapes, _ := d.opts.work()
	d.screen.say(fmt.Sprintf(introduction, d.opts.Clients, shapes, poolSize, d.opts.Snapshot, d.screen.paint(bold, adminURL)))
	if err := d.gated.fill(ctx, gateURL); err != nil {
		return err
	}
	if d.opts.Compare {
		if err := d.compare(ctx); err != nil {
			return err
		}
	}
	d.mu.Lock()
	d.running = true
	d.mu.Unlock()
	d.screen.say(fmt.Sprintf(suggestions, gateURL, adminURL, d.opts.Snapshot))
	return d.live(ctx, gateURL)
}

const introduction = `
A simulated Electric serves %d live clients on %d shapes, some of them shared
by a team. Its database has %d connections. A shape's snapshot takes %v on
average: much less in some tables, and much more in others.

Watch the gate at %s
`

const suggestions = `The clients stay connected through the gate. Things to try:

  Create a shape, which takes %[3]v. Ask again, and it is there at once:
    curl -i '%[1]s/v1/shape?table=todos&offset=-1'

  Redeploy again, with the dashboard's button or with:
    curl -fsS -o /dev/null -X POST %[2]s/api/redeploy

  Move to a second Electric with no outage: press Switch on the dashboard.

  See what the gate is doing, in a browser or in a terminal:
    %[2]s
    gatekeeper status --addr %[2]s

Ctrl-C ends the demo.
`

// compare redeploys the gated simulator and an ungated twin at the same moment.
func (d *Demo) compare(ctx context.Context) error {
	bare, err := newSite(d.opts)
	if err != nil {
		return err
	}
	defer bare.close()
	if err := bare.fill(ctx, bare.server.URL); err != nil {
		return err
	}

	_, floor := d.opts.work()
	d.screen.say(fmt.Sprintf("Now Electric is redeployed: down for %v, and back without its shapes. Creating\n"+
		"them again takes %s at best, in any order. The gate begins with those that\n"+
		"bring the most clients back. A twin with no gate gets the same treatment.\n", outage, seconds(floor)))
	if err := redeploy(bare, d.gated); err != nil {
		return err
	}
	for frame := 0; ; frame++ {
		without, with := bare.score(), d.gated.score()
		over := without.over() && with.over()
		d.screen.race(without, with, max(floor, without.elapsed, with.elapsed), frame, over)
		if over || !tick(ctx) {
			return ctx.Err()
		}
	}
}

// tick waits for the next frame, and reports whether the show goes on.
func tick(ctx context.Context) bool {
	return pause.For(ctx, time.Second/framesPerSecond) == nil
}
