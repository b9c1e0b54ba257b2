package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
)

// dialTimeout bounds the name lookup, the connection and the handshake together.
const dialTimeout = 5 * time.Second

var errNoDescriptor = fmt.Errorf("the budget of descriptors is spent: %w", syscall.EMFILE)

// errCongested says that a dial timed out while the upstream went on answering. One
// of the two hosts is too busy, and to treat that as an outage would add to its load.
var errCongested = errors.New("the upstream answers, but a new connection was not made in time")

// A dialError says that a request failed before any of it was sent.
type dialError struct{ error }

func (e dialError) Unwrap() error { return e.error }

// A link is a connection to the upstream, on either path.
type link struct {
	net.Conn           // to speak HTTP on
	socket   net.Conn  // the one beneath, which differs under TLS
	dialed   time.Time // when the dial began
	budget   Budget
	closed   atomic.Bool
}

// dial calls connect for a request. Its error is a dialError.
func (p *Proxy) dial(ctx context.Context, connect func(context.Context) (*link, error)) (l *link, err error) {
	// A dial takes a deep stack, which a request would keep while it is parked.
	done, began := make(chan struct{}), time.Now()
	go func() {
		defer close(done)
		l, err = connect(ctx)
	}()
	<-done
	if err == nil {
		middleware.Connected(ctx, time.Since(began))
		return l, nil
	}
	if isTimeout(err) && p.roundTrip.answeredSince(began.Add(maxRoundTrip)) {
		err = errCongested
	}
	if ctx.Err() == nil && !p.closed.Load() {
		p.dialLog.Do(func() { p.opts.Logger.WarnContext(ctx, "cannot connect to the upstream", "error", err) })
	}
	return nil, dialError{err}
}

func (p *Proxy) connect(ctx context.Context) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	return p.addresses.connect(ctx, p.connectTo)
}

func (p *Proxy) connectTo(ctx context.Context, addr string) (*link, error) {
	l := &link{dialed: time.Now(), budget: p.opts.Budget}
	if !l.budget.Take() {
		return nil, errNoDescriptor
	}
	socket, err := p.opts.Dial(ctx, "tcp", addr)
	if err != nil {
		l.budget.Return()
		return nil, err
	}
	l.Conn, l.socket = socket, socket
	if p.tls != nil {
		secure := tls.Client(socket, p.tls)
		if err := secure.HandshakeContext(ctx); err != nil {
			_ = l.Close()
			return nil, err
		}
		l.Conn = secure
	}
	return l, nil
}

// Close gives the descriptor back. It is idempotent.
func (l *link) Close() error {
	if l.closed.CompareAndSwap(false, true) {
		defer l.budget.Return()
	}
	return l.Conn.Close()
}

// CloseWrite passes on the end of one direction of a tunnel.
func (l *link) CloseWrite() error {
	if half, ok := l.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
