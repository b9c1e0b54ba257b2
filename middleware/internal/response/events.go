package response

import (
	"net/http"
	"strings"
)

// isEventStream reports whether a body is server-sent events that can be read.
func isEventStream(header http.Header) bool {
	const sse = "text/event-stream"
	types := header["Content-Type"]
	return len(types) > 0 && len(types[0]) >= len(sse) && strings.EqualFold(types[0][:len(sse)], sse) &&
		len(header["Content-Encoding"]) == 0
}

// An eventScanner follows a stream of server-sent events just far enough to know
// whether it stands between two of them, that is, after an empty line.
type eventScanner struct {
	inEvent, inLine bool
}

// scan reads p, and returns how much it has read: all of it, or with stop, up to
// the end of the first event that ends in it.
func (s *eventScanner) scan(p []byte, stop bool) int {
	start := 0
	if tail := len("x\r\n\r\n"); !stop && len(p) > tail {
		start, s.inEvent, s.inLine = len(p)-tail, true, true // only the end matters
	}
	for i := start; i < len(p); i++ {
		switch p[i] {
		case '\r':
		case '\n':
			s.inEvent, s.inLine = s.inLine, false
			if stop && !s.inEvent {
				return i + 1
			}
		default:
			s.inEvent, s.inLine = true, true
		}
	}
	return len(p)
}
