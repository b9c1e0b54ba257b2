package edge

import (
	"io"
	"net/http"
	"sync"
	"time"
)

// piece is how much a client must accept to count as moving. It is the size of
// the proxy's buffers, so that each of those takes one system call.
const piece = 128 << 10

// A watchdog calls cut when one write has blocked for its timeout. It uses a
// timer of its own, because the write deadline belongs to the handlers.
type watchdog struct {
	timeout time.Duration
	cut     func()

	mu    sync.Mutex // held for a whole write, as the socket's own lock is
	timer *time.Timer
}

func (d *watchdog) write(w io.Writer, p []byte) (written int, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for {
		d.startLocked()
		n, err := w.Write(p[written:min(written+piece, len(p))])
		d.timer.Stop()
		if written += n; err != nil || written == len(p) {
			return written, err
		}
	}
}

func (d *watchdog) flush(w *http.ResponseController) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.startLocked()
	defer d.timer.Stop()
	return w.Flush()
}

func (d *watchdog) startLocked() {
	if d.timer == nil {
		d.timer = time.AfterFunc(d.timeout, d.cut)
		return
	}
	d.timer.Reset(d.timeout)
}

// A stream is an HTTP/2 response. Its client can stall it by flow control while
// the connection, and so the connection's watchdog, is content.
type stream struct {
	http.ResponseWriter
	watchdog watchdog
	buffered bool // body bytes were written since the last flush

	mu       sync.Mutex
	detached bool
}

func newStream(w http.ResponseWriter, stall time.Duration) *stream {
	s := &stream{ResponseWriter: w}
	s.watchdog = watchdog{timeout: stall, cut: s.reset}
	return s
}

func (s *stream) Write(p []byte) (int, error) {
	s.buffered = true
	return s.watchdog.write(s.ResponseWriter, p)
}

func (s *stream) FlushError() error {
	s.buffered = false
	return s.watchdog.flush(http.NewResponseController(s.ResponseWriter))
}

func (s *stream) Flush() { _ = s.FlushError() }

// Unwrap lets http.ResponseController reach the deadlines.
func (s *stream) Unwrap() http.ResponseWriter { return s.ResponseWriter }

// finish sends what net/http would send unwatched once the handler has
// returned. The frame that then ends the stream needs no flow-control credit.
func (s *stream) finish() {
	if s.buffered {
		s.Flush()
	}
}

func (s *stream) reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.detached {
		_ = http.NewResponseController(s.ResponseWriter).SetWriteDeadline(time.Unix(1, 0))
	}
}

// detach keeps a timer that has just fired away from a writer that net/http is
// about to recycle.
func (s *stream) detach() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.detached = true
}
