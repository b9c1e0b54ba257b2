package middleware

import (
	"errors"
	"net/http"
	"sync"
	"time"
)

// piece is the most that is written at once, so that a client that reads a large
// write slowly is seen to make progress.
const piece = 256 << 10

var errEnded = errors.New("gatekeeper: the response was ended")

// An outlet is an exchange's way to its client. The handler writes through it
// while the watchdog, the drain and the operator look on, and may end it. Its
// lock is never held during a write.
type outlet struct {
	w      http.ResponseWriter
	events eventScanner // the handler's alone

	mu      sync.Mutex
	status  int // 0 while the client has been sent nothing
	sent    int64
	stream  bool      // the body is a stream of events
	between bool      // and its last event is complete
	writing bool      // a write or flush is under way
	blocked time.Time // when the watchdog first saw that one
	conn    *hijacked
	cause   CutCause
	cut     bool // the connection has been severed
	closed  bool // w belongs to the server again
}

// begin notes the start of the response, unless the outlet has been ended.
func (o *outlet) begin(status int, header http.Header) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.cause != "" {
		return false
	}
	o.status, o.stream = status, isEventStream(header)
	o.between = o.stream
	return true
}

// write writes p. With last set, a stream of events takes only as much as
// completes an event, and then ends.
func (o *outlet) write(p []byte, last bool) (n int, err error) {
	for {
		if err := o.enter(); err != nil {
			return n, err
		}
		part := p[n:min(len(p), n+piece)]
		if o.stream {
			part = part[:o.events.scan(part, last)]
		}
		written, err := o.w.Write(part)
		n += written
		o.leave(written)
		if last && err == nil {
			o.end(CutDraining, (*outlet).betweenEventsLocked)
		}
		if err != nil || n == len(p) {
			return n, err
		}
	}
}

func (o *outlet) flush() error {
	if err := o.enter(); err != nil {
		return err
	}
	defer o.leave(0)
	return http.NewResponseController(o.w).Flush()
}

func (o *outlet) enter() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.cause != "" {
		return errEnded
	}
	o.writing = true
	return nil
}

func (o *outlet) leave(written int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.writing, o.blocked = false, time.Time{}
	o.sent += int64(written)
	o.between = o.stream && !o.events.inEvent
}

// end lets nothing more through, provided that when, which runs under the lock,
// agrees. A response that cannot stop there and still be whole is cut. It reports
// whether the outlet is now ended for that cause.
func (o *outlet) end(cause CutCause, when func(*outlet) bool) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.cause != "" || o.closed || !when(o) {
		return o.cause == cause && !o.closed
	}
	o.cause = cause
	if !o.silentLocked() && !o.betweenEventsLocked() {
		o.severLocked()
	}
	return true
}

// close hands w back, and returns the final progress. With sever, a response that
// has begun is cut first.
func (o *outlet) close(sever bool) (status int, sent int64, cause CutCause) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if sever && !o.silentLocked() {
		o.severLocked()
	}
	o.closed = true
	return o.status, o.sent, o.cause
}

// severLocked fails the write that is under way, and all that follow. It needs
// the lock, because the server reuses w as soon as the handler has returned.
func (o *outlet) severLocked() {
	o.cut = true
	if o.conn != nil {
		_ = o.conn.Close()
		return
	}
	// A writer without deadlines leaves only the abort that follows.
	_ = http.NewResponseController(o.w).SetWriteDeadline(time.Unix(1, 0))
}

func (o *outlet) silentLocked() bool { return o.status == 0 }

func (o *outlet) betweenEventsLocked() bool { return o.between && !o.writing }

// stalledLocked reports whether one write has been seen blocked for timeout.
func (o *outlet) stalledLocked(now time.Time, timeout time.Duration) bool {
	if o.writing && o.blocked.IsZero() {
		o.blocked = now
	}
	return o.writing && now.Sub(o.blocked) >= timeout
}

func (o *outlet) progress() (status int, sent int64, cause CutCause) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.status, o.sent, o.cause
}

// begun needs no lock on the handler's goroutine, which alone sets the status.
func (o *outlet) begun() bool { return o.status != 0 }

// ending says how a response that has begun was ended from outside, if it was.
func (o *outlet) ending() (betweenEvents, severed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.cause != "" && !o.cut, o.cut
}
