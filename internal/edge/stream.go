package edge

import (
	"net/http"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/stall"
)

// A stream is an HTTP/2 response. Its client can stall it by flow control while
// every write to the connection goes through.
type stream struct {
	http.ResponseWriter
	monitor  *stall.Monitor
	meter    stall.Meter
	unwatch  func() // nil until the first write, so that a parked poll is not swept
	buffered bool   // body bytes were written since the last flush
}

func newStream(w http.ResponseWriter, r *http.Request, monitor *stall.Monitor) *stream {
	s := &stream{ResponseWriter: w, monitor: monitor}
	s.meter.Bind(r)
	return s
}

func (s *stream) Write(p []byte) (int, error) {
	s.watch()
	s.buffered = true
	return s.meter.Write(s.ResponseWriter, p)
}

func (s *stream) FlushError() error {
	s.watch()
	s.buffered = false
	return s.meter.Do(http.NewResponseController(s.ResponseWriter).Flush)
}

func (s *stream) Flush() { _ = s.FlushError() }

// Unwrap lets http.ResponseController reach the deadlines.
func (s *stream) Unwrap() http.ResponseWriter { return s.ResponseWriter }

// finish bounds the wait for the few bytes that net/http sends once the handler has
// returned, where no meter sees them. A flush would let one, but takes a frame more
// for every answer, and a frame costs as much as the connection has streams.
func (s *stream) finish(limit time.Duration) {
	if s.buffered {
		_ = http.NewResponseController(s.ResponseWriter).SetWriteDeadline(time.Now().Add(limit))
	}
}

func (s *stream) watch() {
	if s.unwatch == nil {
		s.unwatch = s.monitor.Watch(&s.meter, s.reset)
	}
}

func (s *stream) reset() {
	_ = http.NewResponseController(s.ResponseWriter).SetWriteDeadline(time.Unix(1, 0))
}

// detach keeps the monitor away from a writer that net/http is about to recycle.
func (s *stream) detach() {
	if s.unwatch != nil {
		s.unwatch()
	}
}
