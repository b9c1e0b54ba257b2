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

// finish sends what net/http would send unwatched once the handler has
// returned. The frame that then ends the stream needs no flow-control credit.
func (s *stream) finish() {
	if s.buffered {
		s.Flush()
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
