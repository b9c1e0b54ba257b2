package middleware

import (
	"bufio"
	"cmp"
	"errors"
	"net"
	"net/http"
	"sync"
)

// A hijacked connection keeps its exchange going until it is closed, even if the
// handler has left it to another goroutine.
type hijacked struct {
	net.Conn
	out    *outlet
	once   sync.Once
	closed chan struct{}
}

func (o *outlet) hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, rw, err := http.NewResponseController(o.w).Hijack()
	if err != nil {
		return nil, nil, err
	}
	h := &hijacked{Conn: conn, out: o, closed: make(chan struct{})}
	rw.Writer.Reset(h)

	o.mu.Lock()
	defer o.mu.Unlock()
	o.conn, o.status = h, cmp.Or(o.status, http.StatusSwitchingProtocols)
	if o.cause != "" {
		o.severLocked()
	}
	return h, rw, nil
}

// awaitHijacked waits until the connection, if it was hijacked, has been closed.
func (o *outlet) awaitHijacked() {
	if o.conn != nil {
		<-o.conn.closed
	}
}

func (h *hijacked) Write(p []byte) (int, error) {
	n, err := h.Conn.Write(p)
	h.out.mu.Lock()
	defer h.out.mu.Unlock()
	h.out.sent += int64(n)
	return n, err
}

func (h *hijacked) Close() error {
	defer h.once.Do(func() { close(h.closed) })
	return h.Conn.Close()
}

// CloseWrite lets a tunnel pass on a half-close.
func (h *hijacked) CloseWrite() error {
	if c, ok := h.Conn.(interface{ CloseWrite() error }); ok {
		return c.CloseWrite()
	}
	return errors.ErrUnsupported
}
