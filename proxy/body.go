package proxy

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	// A body of up to smallBody bytes is read first. net/http then sends it in one
	// write with the headers.
	smallBody = 2 << 10
	// After preloadWithin, the upstream may be about to close the connection that
	// was waiting for such a body.
	preloadWithin = time.Second
)

// preload reads a small body into memory.
func (a *attempt) preload(out *http.Request) error {
	if out.ContentLength <= 0 || out.ContentLength > smallBody || len(out.Header["Expect"]) > 0 {
		return nil
	}
	body, began := make([]byte, out.ContentLength), time.Now()
	if _, err := io.ReadFull(out.Body, body); err != nil {
		return bodyError{err}
	}
	out.Body = io.NopCloser(bytes.NewReader(body))
	if time.Since(began) < preloadWithin {
		return nil
	}
	_ = a.conn.Close()
	if err := a.dial(); err != nil {
		return errBodySpent
	}
	return nil
}

// errBodySpent is no dialError, which would promise that the request is still whole.
var errBodySpent = errors.New("the upstream went away while the body was read")

// A requestBody keeps the client's faults from being taken for the upstream's.
type requestBody struct {
	reader  io.Reader
	left    int64       // negative if not known
	open    atomic.Bool // more is to come
	failure atomic.Pointer[bodyError]
}

func (b *requestBody) wrap(r *http.Request) {
	b.reader, b.left = r.Body, r.ContentLength
	b.open.Store(true)
}

func (b *requestBody) Read(p []byte) (int, error) {
	// The transport reads once more after the last byte. By then the response may
	// have begun, and the server have closed the body.
	if b.left == 0 {
		return 0, io.EOF
	}
	n, err := b.reader.Read(p)
	if b.left -= int64(n); b.left == 0 || errors.Is(err, io.EOF) {
		b.open.Store(false)
	} else if err != nil {
		b.failure.Store(&bodyError{err})
	}
	return n, err
}

// Close leaves that to the server.
func (*requestBody) Close() error { return nil }

// A responseBody notes that the upstream failed to finish it.
type responseBody struct {
	io.ReadCloser
	attempt *attempt
}

func (b responseBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.attempt.cut = err != nil && !errors.Is(err, io.EOF)
	return n, err
}

// generalBuffers lends ReverseProxy the direct path's buffers.
type generalBuffers struct{}

func (generalBuffers) Get() []byte    { return *bodyBuffers.get() }
func (generalBuffers) Put(buf []byte) { bodyBuffers.put(&buf) }
