// Package cutover makes a switch of upstreams last, and carries it to every
// replica of a gate. It owns the proxies of one shard.
//
// There is no leader. A switch is one record, in the store or else in memory, and
// each replica does the same in every round: it reports how far its own gate has
// come, reads the record and the others' reports, moves the record on if the
// reports allow, and brings its gate into line with the record. So a replica that
// restarts, joins late or was cut off needs no path of its own.
//
// The record is committed only when every live replica is ready, and before any
// of them moves a client.
package cutover

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/store"
	"github.com/gatekeeper/gatekeeper/middleware"
)

// A Proxy carries requests to one instance. Close lets those in flight finish.
type Proxy interface {
	http.Handler
	Close()
}

// Options configures a [Controller].
type Options struct {
	// Configured is the URL in the gate's settings, and Setting the name of that
	// setting.
	Configured *url.URL
	Setting    string
	// Parse reads a target's URL as an operator typed it. Its error follows the
	// words "the target".
	Parse   func(string) (*url.URL, error)
	Connect func(*url.URL) (Proxy, error)
	Logger  *slog.Logger
}

// Parts are what a [Controller] works with once it is started.
type Parts struct {
	Gate *middleware.Gate
	// Store may be nil. A switch then lasts as long as the process.
	Store *store.Shard
	// Recorded says that the store has shapes to warm, and Secret is for them. If
	// it is empty, that of a client's request is used.
	Recorded bool
	Secret   string
}

// A Controller switches one shard. It is safe for concurrent use.
type Controller struct {
	opts    Options
	parts   Parts
	id      string // of this replica
	records records

	first   Proxy // is set before any request is served
	serving atomic.Pointer[upstream]
	status  atomic.Pointer[Status]

	nudge   chan struct{}
	stop    func()
	running sync.WaitGroup

	// turn is held for a round, and guards the rest. It is a channel so that a
	// wait for it can be cancelled.
	turn    chan struct{}
	view    view
	run     *run
	failing time.Time // since when the store has not answered
}

// An upstream is an instance, and the way to it.
type upstream struct {
	url   *url.URL
	proxy Proxy
}

// New returns a controller that serves from the configured URL. It sends no
// request, and can switch once it has been started.
func New(opts Options) (*Controller, error) {
	host, _ := os.Hostname() // only a courtesy to the reader
	c := &Controller{
		opts:    opts,
		id:      cmp.Or(host, "gate") + "-" + newID(),
		records: new(memory),
		nudge:   make(chan struct{}, 1),
		turn:    make(chan struct{}, 1),
	}
	if err := c.serveFirst(opts.Configured); err != nil {
		return nil, err
	}
	c.publish()
	return c, nil
}

// First returns the handler for the gate's first instance: the configured one, or
// that which [Controller.Start] finds in the store.
func (c *Controller) First() http.Handler { return first{c} }

type first struct{ c *Controller }

func (f first) ServeHTTP(w http.ResponseWriter, r *http.Request) { f.c.first.ServeHTTP(w, r) }

// Upstream returns the URL of the instance in use.
func (c *Controller) Upstream() *url.URL { return c.serving.Load().url }

// Start takes up the stored upstream, and any switch that is under way. Call it
// once, before the gate serves or checks anything. If the store is away, the gate
// switches to the stored upstream when it is back.
func (c *Controller) Start(ctx context.Context, parts Parts) error {
	if c.parts = parts; parts.Store != nil {
		c.records = parts.Store
	}
	reading, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if err := c.read(reading); err != nil {
		c.opts.Logger.Warn("the store does not answer; serving from the configured upstream until it does", "error", err)
		c.failing = time.Now()
		c.publish()
	} else if err := c.takeUp(ctx); err != nil {
		return err
	}

	ctx, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	c.running.Go(func() { c.loop(ctx) })
	return nil
}

func (c *Controller) takeUp(ctx context.Context) error {
	if stored := c.view.record.startAt(); stored != "" && stored != c.Upstream().String() {
		u, err := c.opts.Parse(stored)
		if err == nil {
			err = c.serveFirst(u)
		}
		if err != nil {
			return fmt.Errorf("the upstream %s, stored by a switch, %w; change %s to replace it", stored, err, c.opts.Setting)
		}
		c.opts.Logger.Info("serving from the upstream of the last switch", "url", stored, "setting", c.opts.Setting)
	}
	c.round(ctx)
	return nil
}

// Close leaves any switch to the other replicas or to the next start, and closes
// the proxies. Call it after the gate has drained and before the store closes.
func (c *Controller) Close() {
	if c.stop != nil {
		c.stop()
		c.running.Wait()
		c.stop = nil
		ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
		defer cancel()
		if c.failing.IsZero() {
			_ = c.records.Leave(ctx, c.id) // else the others wait for the lease to end
		}
	}
	if c.run.active() {
		c.run.cancel(nil)
		c.run.target.proxy.Close()
	}
	c.serving.Load().proxy.Close()
}

func (c *Controller) serveFirst(u *url.URL) error {
	proxy, err := c.opts.Connect(u)
	if err != nil {
		return err
	}
	if replaced := c.serving.Swap(&upstream{u, proxy}); replaced != nil {
		replaced.proxy.Close()
	}
	c.first = proxy
	return nil
}

func (c *Controller) lock(ctx context.Context) error {
	select {
	case c.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Controller) unlock() { <-c.turn }

func newID() string { return strings.ToLower(rand.Text()[:12]) }

// The kinds of error with which [Controller.Begin] and [Controller.Abort] refuse.
var (
	ErrInvalid  = errors.New("invalid")
	ErrConflict = errors.New("conflict")
	// ErrStore hides its cause, since a driver's error may quote the database's URL.
	ErrStore = errors.New("the state store does not answer, so the switch would not last; try again once it does")
)

// A refusal is an error of one of those kinds, in words for the operator.
type refusal struct {
	kind    error
	message string
}

func refuse(kind error, format string, args ...any) error {
	return refusal{kind, fmt.Sprintf(format, args...)}
}

func (r refusal) Error() string { return r.message }
func (r refusal) Unwrap() error { return r.kind }
