package response

import (
	"bufio"
	"cmp"
	"errors"
	"net"
	"net/http"
	"sync"
)

// A hijacked connection is still watched and counted, even if the handler has
// left it to another goroutine.
type hijacked struct {
	net.Conn
	writer *Writer
	once   sync.Once
	closed chan struct{}
}

// Hijack implements http.Hijacker.
func (w *Writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, rw, err := http.NewResponseController(w.client).Hijack()
	if err != nil {
		return nil, nil, err
	}
	h := &hijacked{Conn: conn, writer: w, closed: make(chan struct{})}
	rw.Writer.Reset(h)
	if w.status = cmp.Or(w.status, http.StatusSwitchingProtocols); w.begin(w.Answer()) {
		w.reviewer.Passing(w.Answer())
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	w.conn, w.progress.Status = h, w.status
	if w.progress.Cause != "" {
		w.severLocked()
	}
	return h, rw, nil
}

// AwaitHijacked waits until the connection, if it was hijacked, has been closed.
// If the handler has aborted, nobody else may be left to close it.
func (w *Writer) AwaitHijacked(aborted bool) {
	if w.conn == nil {
		return
	}
	if aborted {
		_ = w.conn.Close()
	}
	<-w.conn.closed
}

func (h *hijacked) Write(p []byte) (int, error) {
	w := h.writer
	n, err := w.meter.Write(h.Conn, p)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.progress.Bytes += int64(n)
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
