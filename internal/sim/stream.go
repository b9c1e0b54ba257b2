package sim

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
)

// The client falls back to long polls after so many short streams in a row.
const (
	shortStream     = time.Second
	maxShortStreams = 3
	streamBackoff   = 100 * time.Millisecond
)

// streams reports whether the next request is for SSE.
func (s *subscriber) streams() bool { return s.live && s.SSE && s.shortStreams < maxShortStreams }

// polls reports whether the next request is a long poll.
func (s *subscriber) polls() bool { return s.live && !s.streams() }

// readStream follows a stream until it ends, or until a subset is due.
func (s *subscriber) readStream(ctx context.Context, res *answer, began time.Time) error {
	interrupted := func() bool { return false }
	if limit, cause := s.patience(); cause != nil {
		timer := time.AfterFunc(limit, func() { res.cancel(cause) })
		interrupted = func() bool { return !timer.Stop() }
	}
	s.readEvents(res)
	res.close()
	if interrupted() {
		return s.fetchSubset(ctx)
	}
	s.streamEnded(ctx, began)
	return nil
}

// readEvents holds rows back until an up-to-date, and drops those that have had none
// when the stream ends. The offset in the headers may already be past them. As in
// the real client, an event that does not parse or that breaks the schema ends the
// stream, and is no error.
func (s *subscriber) readEvents(res *answer) {
	var held []message
	for events := bufio.NewReader(watched{res.Body, &s.bodySilence}); ; {
		data, err := nextEvent(events)
		var m message
		if err != nil || res.breaksSchema(data) || json.Unmarshal(data, &m) != nil {
			return
		}
		if !m.upToDate() {
			held = append(held, m)
			continue
		}
		if m.Headers.Position != "" {
			s.Offset = m.Headers.Position + "_0"
		}
		if len(held) > 0 {
			s.record(func(all *CrowdStats, _ *ClientStats) { all.Updates++ })
		}
		s.recordRows(held)
		s.auditRows(time.Now())
		held = nil
	}
}

// nextEvent returns the data of the next event that has any.
func nextEvent(events *bufio.Reader) (data []byte, err error) {
	for {
		line, err := events.ReadBytes('\n')
		if err != nil {
			return nil, err
		}
		line = bytes.TrimSpace(line)
		if len(line) == 0 && len(data) > 0 {
			return data, nil
		}
		if part, ok := bytes.CutPrefix(line, []byte("data:")); ok {
			data = append(data, part...)
		}
	}
}

// streamEnded counts the short streams, and backs off after each but the last.
func (s *subscriber) streamEnded(ctx context.Context, began time.Time) {
	if time.Since(began) >= shortStream {
		s.shortStreams = 0
		return
	}
	if s.shortStreams++; s.shortStreams < maxShortStreams {
		_ = pause.For(ctx, s.jitter(streamBackoff<<s.shortStreams))
	}
}
