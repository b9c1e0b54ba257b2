package proxy

import (
	"context"
	"crypto/tls"
	"net"
	"time"
)

// dialTimeout bounds the name lookup, the connection and the handshake together.
const dialTimeout = 5 * time.Second

// A dialError says that a request failed before any of it was sent.
type dialError struct{ error }

func (e dialError) Unwrap() error { return e.error }

// dial connects to the upstream, looking its name up afresh. It returns the
// connection to speak HTTP on, and the one beneath, which differ under TLS.
func (p *Proxy) dial(ctx context.Context) (conn, socket net.Conn, err error) {
	// A dial takes a deep stack, which a request would keep while it is parked.
	done := make(chan struct{})
	go func() {
		defer close(done)
		conn, socket, err = p.connect(ctx)
	}()
	<-done
	if err == nil {
		return conn, socket, nil
	}
	if ctx.Err() == nil {
		p.dialLog.Do(func() { p.opts.Logger.WarnContext(ctx, "cannot connect to the upstream", "error", err) })
	}
	return nil, nil, dialError{err}
}

func (p *Proxy) connect(ctx context.Context) (conn, socket net.Conn, err error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	socket, err = new(net.Dialer).DialContext(ctx, "tcp", p.addr)
	if err != nil || p.tls == nil {
		return socket, socket, err
	}
	secure := tls.Client(socket, p.tls)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return nil, nil, err
	}
	return secure, socket, nil
}
