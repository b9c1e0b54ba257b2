package sim

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
)

// fetch sends a request until it gets a 2xx or a 409. A long poll can also end in
// errWatchdog or errSubsetDue.
func (s *subscriber) fetch(ctx context.Context, query url.Values) (res *http.Response, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer func() {
		if err != nil {
			cancel(nil)
			return
		}
		res.Body = cancelOnClose{res.Body, cancel}
	}()
	if s.live {
		limit, cause := watchdog, errWatchdog
		if left := time.Until(s.subsetDue); s.Subsets > 0 && left < limit {
			limit, cause = max(left, time.Nanosecond), errSubsetDue
		}
		timer := time.AfterFunc(limit, func() { cancel(cause) })
		defer func() {
			if !timer.Stop() && err == nil { // It has cut the body.
				res.Body.Close()
				res, err = nil, cause
			}
		}()
	}

	for ceiling := firstBackoff; ctx.Err() == nil; ceiling = min(2*ceiling, maxBackoff) {
		status, floor := 0, time.Duration(0)
		res, err := s.send(ctx, query)
		switch {
		case err == nil && (res.StatusCode < http.StatusMultipleChoices || res.StatusCode == http.StatusConflict):
			return res, nil
		case err == nil:
			status, floor = res.StatusCode, retryAfter(res)
		case ctx.Err() != nil:
			continue
		}
		s.recordError(status, floor)
		if status != 0 && status != http.StatusTooManyRequests && status < http.StatusInternalServerError {
			return nil, fmt.Errorf("the answer is %d", status)
		}
		_ = pause.For(ctx, max(floor, s.jitter(ceiling)))
	}
	return nil, context.Cause(ctx)
}

func (s *subscriber) send(ctx context.Context, query url.Values) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.crowd.opts.URL+"/v1/shape?"+query.Encode(), nil)
	if err != nil {
		return nil, err
	}
	maps.Copy(req.Header, s.Header)
	for _, cookie := range s.cookies {
		req.AddCookie(cookie)
	}
	s.record(func(all *CrowdStats, _ *ClientStats) { all.Requests++ })
	res, err := s.transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	for _, cookie := range res.Cookies() {
		if s.cookies == nil {
			s.cookies = make(map[string]*http.Cookie)
		}
		s.cookies[cookie.Name] = cookie
	}
	return res, nil
}

func (s *subscriber) jitter(ceiling time.Duration) time.Duration {
	return time.Duration(s.rand.Int64N(int64(ceiling)))
}

// retryAfter consumes an error's body and returns its Retry-After, which the
// client loses if a body labelled JSON does not parse.
func retryAfter(res *http.Response) time.Duration {
	defer res.Body.Close()
	body, _ := io.ReadAll(res.Body)
	if strings.Contains(res.Header.Get("Content-Type"), "application/json") && !json.Valid(body) {
		return 0
	}
	value := res.Header.Get("Retry-After")
	if date, err := http.ParseTime(value); err == nil {
		return max(0, time.Until(date))
	}
	seconds, _ := strconv.Atoi(value)
	return time.Duration(seconds) * time.Second
}

// A message is an item of a shape's log.
type message struct {
	Value *struct {
		ID    int `json:",string"`
		Title string
	}
	Headers struct{ Written time.Time }
}

func (s *subscriber) readMessages(ctx context.Context, res *http.Response) error {
	body, err := s.readBody(ctx, res)
	if err != nil {
		return err
	}
	var messages []message
	switch {
	case !bytes.HasPrefix(body, []byte("[")):
	case !s.crowd.opts.KeepRows && json.Valid(body):
		return nil
	case json.Unmarshal(body, &messages) == nil:
		s.recordRows(messages)
		return nil
	}
	return errors.New("the body is not a JSON array")
}

// readBody reads at the client's rate, in ten pieces a second.
func (s *subscriber) readBody(ctx context.Context, res *http.Response) ([]byte, error) {
	defer res.Body.Close()
	var (
		body bytes.Buffer
		err  error
	)
	if s.Rate == 0 {
		_, err = body.ReadFrom(res.Body)
	}
	for s.Rate > 0 && err == nil {
		if _, err = io.CopyN(&body, res.Body, int64(max(1, s.Rate/10))); err == nil {
			err = pause.For(ctx, time.Second/10)
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("read the body: %w", err)
	}
	return body.Bytes(), nil
}

func discard(res *http.Response) {
	_, _ = io.Copy(io.Discard, res.Body) // only so that the connection is reused
	res.Body.Close()
}

type cancelOnClose struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (b cancelOnClose) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
