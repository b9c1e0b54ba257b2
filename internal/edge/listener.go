package edge

import (
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/gatekeeper/gatekeeper/internal/stall"
)

// excessLife is how long a connection over the limit is kept, to be told so.
const excessLife = 2 * time.Second

// A listener counts its connections, and watches what is written to them.
type listener struct {
	net.Listener
	opts    *Options
	monitor *stall.Monitor

	open, excess, refused atomic.Int64
	warning               rate.Sometimes
}

func newListener(socket net.Listener, opts *Options) *listener {
	return &listener{
		Listener: socket,
		opts:     opts,
		// The gate cuts a stalled holder at StallTimeout. Coming a little later
		// leaves that to the gate, which can say why the permit ended.
		monitor: stall.NewMonitor(opts.StallTimeout + opts.StallTimeout/2),
		warning: rate.Sometimes{Interval: time.Minute},
	}
}

// Accept never waits for room: a client left in the kernel's queue would hang
// with no answer. Only one goroutine calls it.
func (l *listener) Accept() (net.Conn, error) {
	for {
		socket, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		open := l.open.Load()
		if open < int64(l.opts.MaxConnections) && (l.opts.Budget == nil || l.opts.Budget.Take()) {
			l.open.Add(1)
			return newConn(socket, l), nil
		}
		refused := l.refused.Add(1)
		l.warning.Do(func() {
			l.opts.Logger.Warn("refusing connections over the limit, or for lack of files",
				"addr", l.Addr().String(), "open", open, "limit", l.opts.MaxConnections, "refused_total", refused)
		})
		if l.excess.Load() < int64(l.opts.MaxRefused) {
			l.excess.Add(1)
			c := newConn(socket, l)
			c.expiry = time.AfterFunc(excessLife, func() { _ = socket.Close() })
			return c, nil
		}
		_ = socket.Close()
	}
}

// release takes a closed connection off the count.
func (l *listener) release(c *conn) {
	if c.excess() {
		c.expiry.Stop()
		l.excess.Add(-1)
		return
	}
	if l.opts.Budget != nil {
		l.opts.Budget.Return()
	}
	l.open.Add(-1)
}
