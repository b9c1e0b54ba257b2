package sim

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
)

// Network carries connections in memory, so that real HTTP servers, clients and
// proxies can run in a testing/synctest bubble. The zero value is ready. A nil
// Network stands for the machine's own loopback.
type Network struct {
	mu    sync.Mutex
	ports map[string]*port // by address
	last  uint16           // the port number last given out
}

// A port is an address at which somebody listens, or once did.
type port struct {
	roundTrip time.Duration
	listener  *listener
}

// Listen listens at addr, which is 127.0.0.1:0 for a free port. Everybody who
// connects is a round trip away.
func (n *Network) Listen(addr string, roundTrip time.Duration) (net.Listener, error) {
	if n == nil {
		return listenAfar(addr, roundTrip)
	}
	at, err := netip.ParseAddrPort(addr)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if at.Port() == 0 {
		n.last++
		at = netip.AddrPortFrom(at.Addr(), n.last)
	}
	if p := n.ports[at.String()]; p != nil && !closed(p.listener.closed) {
		return nil, &net.OpError{Op: "listen", Net: "tcp", Err: syscall.EADDRINUSE}
	}
	if n.ports == nil {
		n.ports = make(map[string]*port)
	}
	l := &listener{addr: net.TCPAddrFromAddrPort(at), accepted: make(chan net.Conn), closed: make(chan struct{})}
	n.ports[at.String()] = &port{roundTrip, l}
	return l, nil
}

// Dial is a [net.Dialer.DialContext]. It takes a round trip, also to be refused.
func (n *Network) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	source := net.TCPAddrFromAddrPort(sourceOf(ctx))
	if n == nil {
		var dialer net.Dialer
		if ctx.Value(sourceKey{}) != nil {
			dialer.LocalAddr = &net.TCPAddr{IP: source.IP}
		}
		return dialer.DialContext(ctx, network, addr)
	}
	var err error = syscall.ECONNREFUSED
	if p := n.port(addr); p != nil {
		client, server := newConns(source, p.listener.addr, p.roundTrip)
		if err = pause.For(ctx, p.roundTrip); err == nil {
			select {
			case p.listener.accepted <- server:
				return client, nil
			case <-p.listener.closed:
				err = syscall.ECONNREFUSED
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
	}
	return nil, &net.OpError{Op: "dial", Net: network, Err: err}
}

func (n *Network) port(addr string) *port {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.ports[addr]
}

type listener struct {
	addr     net.Addr
	accepted chan net.Conn
	closed   chan struct{}
	closing  sync.Once
}

func (l *listener) Addr() net.Addr { return l.addr }

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.accepted:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}

type sourceKey struct{}

// Addr returns the ith of many loopback addresses, for [Client.Addr].
func Addr(i int) netip.Addr {
	return netip.AddrFrom4([4]byte{127, byte(1 + i>>16), byte(i >> 8), byte(i)})
}

// sourceOf returns the address from which a request or a dial is to come.
func sourceOf(ctx context.Context) netip.AddrPort {
	addr, ok := ctx.Value(sourceKey{}).(netip.Addr)
	if !ok {
		addr = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return netip.AddrPortFrom(addr, 1)
}
