package middleware

import (
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

// A body is a request's body, watched: one that has not been read can still be
// sent after an outage, and one that is still coming is no sign of a slow upstream.
type body struct {
	io.ReadCloser
	left  int64 // negative if not known
	begun atomic.Bool
	ended atomic.Pointer[time.Time]
}

// newBody returns nil for a request without a body. The methods below accept that.
func newBody(r *http.Request) *body {
	if r.ContentLength == 0 {
		return nil
	}
	return &body{ReadCloser: r.Body, left: r.ContentLength}
}

func (b *body) Read(p []byte) (int, error) {
	b.begun.Store(true)
	n, err := b.ReadCloser.Read(p)
	if b.left -= int64(n); err != nil || b.left == 0 {
		b.ended.CompareAndSwap(nil, new(time.Now()))
	}
	return n, err
}

// Close leaves a body that has not been read to the server.
func (b *body) Close() error {
	if b.untouched() {
		return nil
	}
	return b.ReadCloser.Close()
}

func (b *body) untouched() bool { return b == nil || !b.begun.Load() }

// answerDue returns since when the upstream has had all that it asked for of a
// request that was admitted at start.
func (b *body) answerDue(start, now time.Time) time.Time {
	if b.untouched() {
		return start
	}
	if ended := b.ended.Load(); ended != nil {
		return *ended
	}
	return now
}
