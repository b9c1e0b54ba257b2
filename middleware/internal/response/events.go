package response

import (
	"bytes"
	"net/http"
	"strings"
)

// maxEventStart is how much of an event is shown to the [Reviewer].
const maxEventStart = 256

// isEventStream reports whether a body is server-sent events that can be read.
func isEventStream(header http.Header) bool {
	const sse = "text/event-stream"
	types := header["Content-Type"]
	return len(types) > 0 && len(types[0]) >= len(sse) && strings.EqualFold(types[0][:len(sse)], sse) &&
		len(header["Content-Encoding"]) == 0
}

// An eventScanner follows a stream of server-sent events just far enough to know
// whether it may end here: after an empty line, and after an event from which its
// client can resume.
type eventScanner struct {
	resumable func(event []byte) bool

	event   []byte // the start of the one that is not complete yet, without its comments
	inLine  bool
	comment bool // that line is one
	settled bool // the client can resume after the last event
	mayEnd  bool
}

func newEventScanner(resumable func(event []byte) bool) *eventScanner {
	settled := resumable(nil)
	return &eventScanner{resumable: resumable, event: make([]byte, 0, maxEventStart), settled: settled, mayEnd: settled}
}

// scan reads p, and returns how much it has read: all of it, or with stop, up to
// the first place where the stream may end.
func (s *eventScanner) scan(p []byte, stop bool) (n int) {
	for line := range bytes.Lines(p) {
		n += len(line)
		if text := bytes.Trim(line, "\r\n"); len(text) > 0 && !s.inLine {
			s.inLine, s.comment, s.mayEnd = true, text[0] == ':', false
		}
		complete := line[len(line)-1] == '\n'
		if s.inLine {
			if !s.comment {
				s.event = append(s.event, line[:min(len(line), maxEventStart-len(s.event))]...)
			}
			s.inLine = !complete
		} else if complete && s.endEvent() && stop {
			return n
		}
	}
	return n
}

// endEvent takes in an empty line, and reports whether the stream may end there.
func (s *eventScanner) endEvent() bool {
	if len(s.event) > 0 {
		s.settled, s.event = s.resumable(s.event), s.event[:0]
	}
	s.mayEnd = s.settled
	return s.mayEnd
}
