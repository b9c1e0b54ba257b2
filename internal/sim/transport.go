package sim

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// Transport returns a round tripper that calls h in memory, for use in a
// testing/synctest bubble. Bodies stream, write deadlines work, and closing a
// body early cancels the handler. A panic with [http.ErrAbortHandler] reaches
// the client as a dropped connection.
func Transport(h http.Handler) http.RoundTripper { return transport{h} }

type transport struct{ handler http.Handler }

func (t transport) RoundTrip(out *http.Request) (*http.Response, error) {
	// The handler gets the client's cancellation, but none of its values.
	ctx, hangUp := context.WithCancel(context.WithValue(context.Background(), http.ServerContextKey, new(http.Server)))
	in := out.Clone(ctx)
	in.RequestURI, in.RemoteAddr = out.URL.RequestURI(), sourceOf(out.Context()).String()
	in.Host = cmp.Or(in.Host, out.URL.Host)
	if in.Body == nil {
		in.Body = http.NoBody
	}

	client, server := net.Pipe()
	w := &pipeWriter{header: make(http.Header), conn: server, buf: bufio.NewWriter(server), sent: make(chan struct{})}
	body := &pipeBody{conn: client, whole: &w.whole, hangUp: hangUp}
	stop := context.AfterFunc(out.Context(), func() { body.Close() })
	go func() {
		defer stop()
		defer hangUp()
		w.serve(t.handler, in)
	}()

	select {
	case <-w.sent:
	case <-out.Context().Done():
		return nil, context.Cause(out.Context())
	}
	if w.response == nil {
		return nil, io.ErrUnexpectedEOF
	}
	w.response.Request, w.response.Body = out, body
	return w.response, nil
}

// A pipeWriter is the handler's end of an in-memory exchange.
type pipeWriter struct {
	header   http.Header
	conn     net.Conn
	buf      *bufio.Writer
	response *http.Response // nil if the handler aborted before its headers
	sent     chan struct{}  // closed once response is settled
	whole    atomic.Bool
}

func (w *pipeWriter) serve(h http.Handler, r *http.Request) {
	defer w.conn.Close()
	defer r.Body.Close()
	defer func() {
		if cause := recover(); cause != nil && cause != http.ErrAbortHandler { //nolint:errorlint // a panic value, compared as net/http does
			panic(cause)
		}
		if w.response == nil {
			close(w.sent)
		}
	}()
	h.ServeHTTP(w, r)
	w.whole.Store(w.FlushError() == nil)
}

func (w *pipeWriter) Header() http.Header { return w.header }

func (w *pipeWriter) WriteHeader(status int) {
	if w.response == nil && status >= http.StatusOK {
		w.response = &http.Response{
			StatusCode: status, Status: http.StatusText(status), Header: w.header.Clone(),
			Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, ContentLength: -1,
		}
		close(w.sent)
	}
}

func (w *pipeWriter) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return w.buf.Write(p)
}

func (w *pipeWriter) FlushError() error {
	w.WriteHeader(http.StatusOK)
	return w.buf.Flush()
}

func (w *pipeWriter) Flush() { _ = w.FlushError() }

func (w *pipeWriter) SetWriteDeadline(t time.Time) error { return w.conn.SetWriteDeadline(t) }

// A pipeBody is the client's end.
type pipeBody struct {
	conn   net.Conn
	whole  *atomic.Bool
	hangUp context.CancelFunc
}

func (b *pipeBody) Read(p []byte) (int, error) {
	n, err := b.conn.Read(p)
	if errors.Is(err, io.EOF) && !b.whole.Load() {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func (b *pipeBody) Close() error {
	b.hangUp()
	return b.conn.Close()
}
