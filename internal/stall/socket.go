package stall

import (
	"context"
	"net"
	"net/http"
	"net/netip"
)

// A socket leads to a client's TCP connection. It is followed only once a write
// has been seen blocked.
type socket struct {
	conn *net.TCPConn

	ctx    context.Context // a request's, if there is no conn
	remote string
}

// A tcpState is what the kernel knows of the bytes written to a socket.
type tcpState struct {
	acked   uint64 // how many the peer has taken
	backlog bool   // some wait to be sent
}

type connKey struct{}

// WithConn returns a context for the requests that arrive on c. Without it, a
// meter finds their socket by its addresses. A nil c says that they have no socket.
func WithConn(ctx context.Context, c *net.TCPConn) context.Context {
	return context.WithValue(ctx, connKey{}, c)
}

// state returns the zero state if there is no TCP socket, and an error if there is
// one that it cannot look into.
func (s *socket) state() (tcpState, error) {
	if s.conn != nil {
		return connState(s.conn)
	}
	if s.ctx == nil {
		return tcpState{}, nil
	}
	if c, ok := s.ctx.Value(connKey{}).(*net.TCPConn); ok {
		if c == nil {
			return tcpState{}, nil
		}
		return connState(c)
	}
	local, ok := s.ctx.Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if !ok {
		return tcpState{}, nil
	}
	remote, err := netip.ParseAddrPort(s.remote)
	if err != nil {
		return tcpState{}, err
	}
	return lookUp(local.AddrPort(), remote)
}
