package edge

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// A connection over the limit is kept just long enough to be told so. Past
// maxExcess of those, the next is closed without a word.
const (
	maxExcess  = 128
	excessLife = 2 * time.Second
)

// A listener counts its connections, and watches what is written to them.
type listener struct {
	*net.TCPListener
	limit  int64
	stall  time.Duration
	logger *slog.Logger

	open, excess, refused atomic.Int64
	warning               rate.Sometimes
}

func newListener(socket *net.TCPListener, opts Options) *listener {
	return &listener{
		TCPListener: socket,
		limit:       int64(opts.MaxConnections),
		stall:       opts.StallTimeout,
		logger:      opts.Logger,
		warning:     rate.Sometimes{Interval: time.Minute},
	}
}

// Accept never waits for room: a client left in the kernel's queue would hang
// with no answer. Only one goroutine calls it.
func (l *listener) Accept() (net.Conn, error) {
	for {
		socket, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		}
		if l.open.Load() < l.limit {
			return newConn(socket, &l.open, l.stall), nil
		}
		refused := l.refused.Add(1)
		l.warning.Do(func() {
			l.logger.Warn("refusing connections over the limit", "addr", l.Addr().String(), "limit", l.limit, "refused_total", refused)
		})
		if l.excess.Load() < maxExcess {
			c := newConn(socket, &l.excess, l.stall)
			c.expiry = time.AfterFunc(excessLife, func() { _ = socket.Close() })
			return c, nil
		}
		_ = socket.Close()
	}
}

// A conn hides the ReadFrom of its socket, which would go round Write.
type conn struct {
	net.Conn
	count    *atomic.Int64
	closed   atomic.Bool
	expiry   *time.Timer // set if the connection is over the limit
	watchdog watchdog
}

func newConn(socket *net.TCPConn, count *atomic.Int64, stall time.Duration) *conn {
	count.Add(1)
	c := &conn{Conn: socket, count: count}
	c.watchdog = watchdog{timeout: stall, cut: func() {
		_ = socket.SetLinger(0) // or the kernel keeps the unsent bytes for minutes
		_ = socket.Close()
	}}
	return c
}

func (c *conn) Write(p []byte) (int, error) { return c.watchdog.write(c.Conn, p) }

// CloseWrite lets net/http end its side first, so that the client can still
// read an answer to a request that was not read to its end.
func (c *conn) CloseWrite() error { return c.Conn.(*net.TCPConn).CloseWrite() }

func (c *conn) Close() error {
	if c.closed.CompareAndSwap(false, true) {
		c.count.Add(-1)
		if c.expiry != nil {
			c.expiry.Stop()
		}
	}
	return c.Conn.Close()
}

type excessKey struct{}

// markExcess lets the requests of a connection know that it is over the limit.
func markExcess(ctx context.Context, c net.Conn) context.Context {
	if secure, ok := c.(*tls.Conn); ok {
		c = secure.NetConn()
	}
	if c.(*conn).expiry == nil {
		return ctx
	}
	return context.WithValue(ctx, excessKey{}, true)
}

func isExcess(ctx context.Context) bool { return ctx.Value(excessKey{}) != nil }
