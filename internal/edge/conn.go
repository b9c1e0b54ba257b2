package edge

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/stall"
)

// A conn is a client's connection. It hides the ReadFrom of its socket, which would
// go round Write.
type conn struct {
	net.Conn
	listener *listener
	meter    stall.Meter
	unwatch  func()
	expiry   *time.Timer // set if the connection is over the limit
	closed   atomic.Bool
	busy     atomic.Bool // it is not waiting for a request
}

func newConn(socket net.Conn, l *listener) *conn {
	c := &conn{Conn: socket, listener: l}
	c.meter.BindConn(c.socket())
	c.unwatch = l.monitor.Watch(&c.meter, c.reset)
	return c
}

// Read closes a connection whose request has not come in time. net/http would take
// the part of it that it has for malformed. A client retries after a close, but gives
// up after a 400.
func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil && !c.busy.Load() && errors.Is(err, os.ErrDeadlineExceeded) {
		_ = c.Conn.Close()
	}
	return n, err
}

func (c *conn) Write(p []byte) (int, error) { return c.meter.Write(c.Conn, p) }

// CloseWrite lets net/http end its side first, so that the client can still
// read an answer to a request that was not read to its end.
func (c *conn) CloseWrite() error {
	half, ok := c.Conn.(interface{ CloseWrite() error })
	if !ok {
		return errors.ErrUnsupported
	}
	return half.CloseWrite()
}

func (c *conn) Close() error {
	if c.closed.CompareAndSwap(false, true) {
		c.unwatch()
		defer c.listener.release(c)
	}
	return c.Conn.Close()
}

// reset ends the connection as failed. It also frees the unsent bytes, which the
// kernel would keep for minutes.
func (c *conn) reset() {
	c.setLinger(0)
	_ = c.Conn.Close()
}

// setLinger is [net.TCPConn.SetLinger]. Other connections have only one way to close.
func (c *conn) setLinger(seconds int) {
	socket := c.socket()
	if socket != nil {
		_ = socket.SetLinger(seconds)
	}
}

// socket returns nil if the connection is not one of the kernel's TCP sockets.
func (c *conn) socket() *net.TCPConn {
	socket, _ := c.Conn.(*net.TCPConn)
	return socket
}

func (c *conn) excess() bool { return c.expiry != nil }

type connKey struct{}

// withConn lets the requests of a connection find it.
func withConn(ctx context.Context, nc net.Conn) context.Context {
	c := unwrap(nc)
	return context.WithValue(stall.WithConn(ctx, c.socket()), connKey{}, c)
}

func noteState(nc net.Conn, state http.ConnState) {
	unwrap(nc).busy.Store(state != http.StateNew && state != http.StateIdle)
}

func unwrap(nc net.Conn) *conn {
	if secure, ok := nc.(*tls.Conn); ok {
		nc = secure.NetConn()
	}
	return nc.(*conn)
}

func connOf(ctx context.Context) *conn { return ctx.Value(connKey{}).(*conn) }
