package servicetest

import (
	"context"
	"net"
)

type (
	listenFunc = func(addr string) (net.Listener, error)
	dialFunc   = func(ctx context.Context, network, addr string) (net.Conn, error)
)

// A plug connects a service to its network. Pulling it closes all that was opened
// through it.
type plug struct {
	listen  listenFunc
	dial    dialFunc
	plugged context.Context
	pull    context.CancelFunc
}

func newPlug(listen listenFunc, dial dialFunc) *plug {
	plugged, pull := context.WithCancel(context.Background())
	return &plug{listen: listen, dial: dial, plugged: plugged, pull: pull}
}

func (p *plug) Listen(addr string) (net.Listener, error) {
	l, err := p.listen(addr)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(p.plugged, func() { _ = l.Close() })
	return listener{l, p}, nil
}

func (p *plug) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if p.pulled() {
		return nil, net.ErrClosed
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.plugged, cancel)()
	return p.adopt(p.dial(ctx, network, addr))
}

func (p *plug) pulled() bool { return p.plugged.Err() != nil }

func (p *plug) adopt(c net.Conn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	return &conn{c, p, context.AfterFunc(p.plugged, func() { _ = c.Close() })}, nil
}

type listener struct {
	net.Listener
	plug *plug
}

func (l listener) Accept() (net.Conn, error) { return l.plug.adopt(l.Listener.Accept()) }

type conn struct {
	net.Conn
	plug   *plug
	forget func() bool
}

// Write fails from the instant of the pull. The connections close one by one, and
// the service must not tell one client that it has lost another connection.
func (c *conn) Write(b []byte) (int, error) {
	if c.plug.pulled() {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(b)
}

func (c *conn) Close() error {
	c.forget()
	return c.Conn.Close()
}
