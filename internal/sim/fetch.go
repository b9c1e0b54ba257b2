package sim

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
)

// An answer is a response, with what the client knew when it came.
type answer struct {
	*http.Response
	live          bool
	sent, arrived time.Time
	strict        bool                    // the client's schema has the note as not_null
	cancel        context.CancelCauseFunc // ends the request
}

// close ends the request, however much of the body has been read.
func (a *answer) close() {
	a.Body.Close()
	a.cancel(nil)
}

func (a *answer) discard() {
	_, _ = io.Copy(io.Discard, a.Body) // only so that the connection is reused
	a.close()
}

// fetch sends a request until it gets a 2xx or a 409. It can also end in
// errTokenExpired, and a live one in errWatchdog or errSubsetDue.
func (s *subscriber) fetch(ctx context.Context, query url.Values) (res *answer, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer func() {
		if err != nil {
			cancel(nil)
			return
		}
		res.cancel = cancel
	}()
	if limit, cause := s.patience(); cause != nil {
		timer := time.AfterFunc(limit, func() { cancel(cause) })
		defer func() {
			if !timer.Stop() && err == nil { // It has cut the body.
				res.Body.Close()
				res, err = nil, cause
			}
		}()
	}
	return s.retry(ctx, query)
}

// patience returns how long the next request may go without headers, and the error
// that ends it then. That is nil if it may do so for ever.
func (s *subscriber) patience() (time.Duration, error) {
	left := max(time.Until(s.subsetDue), time.Nanosecond)
	switch {
	case s.live && s.Subsets > 0 && (left < watchdog || s.streams()):
		return left, errSubsetDue
	case s.polls():
		return watchdog, errWatchdog
	}
	return 0, nil
}

func (s *subscriber) retry(ctx context.Context, query url.Values) (*answer, error) {
	var token string
	if s.User != "" {
		token = Token(s.User, s.TokenLife)
	}
	for ceiling, first := firstBackoff, true; ctx.Err() == nil; ceiling, first = min(2*ceiling, maxBackoff), false {
		var (
			status int
			floor  time.Duration
			body   []byte
		)
		res, err := s.send(ctx, query, token)
		switch {
		case err == nil && (res.StatusCode < http.StatusMultipleChoices || res.StatusCode == http.StatusConflict):
			return res, nil
		case err == nil:
			body, _ = io.ReadAll(watched{res.Body, &s.requestSilence})
			res.Body.Close()
			status, floor = res.StatusCode, retryAfter(res.Header, body)
		case ctx.Err() != nil:
			continue
		}
		s.recordError(status, floor)
		_, expiry := parseToken(token)
		switch {
		case status == http.StatusUnauthorized && string(body) == tokenExpired && due(expiry) && (!first || !s.polls()):
			return nil, errTokenExpired
		case status != 0 && status != http.StatusTooManyRequests && status < http.StatusInternalServerError:
			return nil, fmt.Errorf("the answer is %d", status)
		}
		_ = pause.For(ctx, max(floor, s.jitter(ceiling)))
	}
	return nil, context.Cause(ctx)
}

// renew is an application's onError, which has the client make a new request after
// a backoff. That request gets a new token.
func (s *subscriber) renew(ctx context.Context) {
	s.record(func(_ *CrowdStats, own *ClientStats) { own.Renewals++ })
	s.recent, s.fastLoops = nil, 0
	_ = pause.For(ctx, s.jitter(firstBackoff))
}

func (s *subscriber) send(ctx context.Context, query url.Values, token string) (*answer, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.crowd.opts.URL+"/v1/shape?"+query.Encode(), nil)
	if err != nil {
		return nil, err
	}
	maps.Copy(req.Header, s.Header)
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	if s.streams() {
		req.Header.Set("Accept", "text/event-stream")
	}
	for _, cookie := range s.cookies {
		req.AddCookie(cookie)
	}
	s.record(func(all *CrowdStats, _ *ClientStats) { all.Requests++ })
	sent := time.Now()
	s.requestSilence.begin()
	res, err := s.transport.RoundTrip(req)
	s.requestSilence.end()
	if err != nil {
		return nil, err
	}
	for _, cookie := range res.Cookies() {
		s.cookies = append(slices.DeleteFunc(s.cookies, func(old *http.Cookie) bool { return old.Name == cookie.Name }), cookie)
	}
	a := &answer{Response: res, live: s.live, sent: sent, arrived: time.Now()}
	s.recordServed(a)
	return a, nil
}

func (s *subscriber) jitter(ceiling time.Duration) time.Duration {
	return time.Duration(s.rand.Int64N(int64(ceiling)))
}

// retryAfter returns an error's Retry-After, which the client loses if a body
// labelled JSON does not parse.
func retryAfter(h http.Header, body []byte) time.Duration {
	if strings.Contains(h.Get("Content-Type"), "application/json") && !json.Valid(body) {
		return 0
	}
	value := h.Get("Retry-After")
	if date, err := http.ParseTime(value); err == nil {
		return max(0, time.Until(date))
	}
	seconds, _ := strconv.Atoi(value)
	return time.Duration(seconds) * time.Second
}

func (s *subscriber) query() url.Values {
	shape := cmp.Or(s.Asks, &s.Shape)
	query := url.Values{"table": {shape.Table}, "offset": {s.Offset}, "log": {"full"}}
	for key, value := range map[string]string{
		"where": shape.Where, "handle": s.Handle, "expired_handle": s.expired, "secret": s.crowd.opts.Secret,
	} {
		if value != "" {
			query.Set(key, value)
		}
	}
	if s.live {
		query.Set("live", "true")
		query.Set("cursor", s.cursor)
	}
	if s.streams() {
		query.Set("live_sse", "true")
		query.Set("experimental_live_sse", "true")
	}
	if s.bustCache {
		query.Set("cache-buster", strconv.FormatUint(s.rand.Uint64(), 36))
		s.bustCache = false
	}
	return query
}
