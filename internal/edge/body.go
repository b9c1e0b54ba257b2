package edge

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

// discardTimeout is how long an answer may wait for the rest of a body that the
// handler did not read. If it has not come by then, the connection is not reused.
const discardTimeout = 500 * time.Millisecond

// A body is a request body with a bound on its size and its slowness.
//
// The client has a balance of time. Each wait for its bytes draws on it, and
// each byte pays some back, up to the timeout. Time that the request spends in
// a queue, or behind a slow upstream, costs nothing.
type body struct {
	io.ReadCloser
	opts    *Options
	http1   bool
	balance time.Duration

	// A transport may still be reading after the handler has returned.
	mu       sync.Mutex
	response *http.ResponseController // nil once the deadline is not ours to set
}

func newBody(w http.ResponseWriter, r *http.Request, opts *Options) *body {
	b := &body{
		ReadCloser: http.MaxBytesReader(nil, r.Body, opts.MaxBodySize),
		opts:       opts,
		http1:      r.ProtoMajor == 1,
		balance:    opts.BodyTimeout,
		response:   http.NewResponseController(w),
	}
	if b.http1 {
		// net/http reads an unread body by itself before it sends headers.
		b.setDeadline(time.Now().Add(b.balance))
	}
	return b
}

func (b *body) Read(p []byte) (int, error) {
	start := time.Now()
	b.setDeadline(start.Add(b.balance))
	n, err := b.ReadCloser.Read(p)
	if !b.http1 {
		// An HTTP/2 deadline ends the body even while nobody reads it.
		b.setDeadline(time.Time{})
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); err != nil && !tooLarge {
		// After the end of the body, net/http clears the deadline and reads on
		// to notice a hang-up. A new one would cut a silent poll.
		b.release()
	}
	if rate := b.opts.MinBodyRate; rate > 0 {
		earned := time.Duration(n) * time.Second / time.Duration(rate)
		b.balance = min(b.balance-time.Since(start)+earned, b.opts.BodyTimeout)
	}
	return n, err
}

// detach is called when the handler has returned.
func (b *body) detach() {
	if b.http1 {
		b.setDeadline(time.Now().Add(discardTimeout))
	}
	b.release()
}

func (b *body) setDeadline(t time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.response != nil {
		_ = b.response.SetReadDeadline(t) // it fails only on a closed connection, as the read will
	}
}

func (b *body) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.response = nil
}
