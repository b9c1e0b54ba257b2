package sim

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
)

var (
	errNotAnArray = errors.New("the body is not a JSON array")
	errNull       = errors.New("a column that the schema calls not_null is null")
)

// A message is an item of a shape's log.
type message struct {
	Value *struct {
		ID    int `json:",string"`
		Title string
	}
	Headers struct {
		Written  time.Time
		Control  string
		Position string `json:"global_last_seen_lsn"`
	}
}

func (m message) upToDate() bool { return m.Headers.Control == "up-to-date" }

// breaksSchema reports whether JSON from the answer has a null that the client's
// schema forbids.
func (a *answer) breaksSchema(text []byte) bool {
	return a.strict && bytes.Contains(text, []byte(nullNote))
}

// readMessages reads and applies a body that is not a stream. An empty one counts
// as an empty array.
func (s *subscriber) readMessages(ctx context.Context, res *answer) error {
	body, err := s.readBody(ctx, res)
	var messages []message
	switch {
	case err != nil || len(body) == 0:
		return err
	case body[0] != '[':
		return errNotAnArray
	case res.breaksSchema(body):
		return errNull
	case !s.crowd.opts.KeepRows && json.Valid(body):
		return nil
	case json.Unmarshal(body, &messages) != nil:
		return errNotAnArray
	}
	s.recordRows(messages)
	if n := len(messages); n > 0 && messages[n-1].upToDate() {
		s.auditRows(res.arrived)
		s.auditPosition(res, messages[n-1].Headers.Position)
	}
	return nil
}

// readBody reads at the client's rate, in ten pieces a second.
func (s *subscriber) readBody(ctx context.Context, res *answer) ([]byte, error) {
	defer res.close()
	var (
		from = watched{res.Body, &s.bodySilence}
		body bytes.Buffer
		err  error
	)
	if s.Rate == 0 {
		_, err = body.ReadFrom(from)
	}
	for s.Rate > 0 && err == nil {
		if _, err = io.CopyN(&body, from, int64(max(1, s.Rate/10))); err == nil {
			err = pause.For(ctx, time.Second/10)
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("read the body: %w", err)
	}
	return body.Bytes(), nil
}
