package sim

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
)

// The TypeScript client's defaults.
const (
	firstBackoff   = time.Second
	maxBackoff     = 32 * time.Second
	watchdog       = 45 * time.Second
	fastLoopWindow = 500 * time.Millisecond
	fastLoopLength = 5 // requests at one offset within the window
	fastLoopsFatal = 5
)

var errWatchdog = errors.New("no answer to a long poll")

// A subscriber is the state of one running [Client].
type subscriber struct {
	Client
	crowd *Crowd
	rand  *rand.Rand

	live            bool
	loading         bool // has started from -1, and is not up to date yet
	cursor, expired string
	bustCache       bool
	recent          []visit
	fastLoops       int
	recoveredIn     int // the crowd's round; guarded by its mutex
}

type visit struct {
	at     time.Time
	offset string
}

// follow syncs until a fatal error or the end of ctx.
func (s *subscriber) follow(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if s.live = s.Offset != ""; !s.live {
		s.restart(s.Handle)
	}

	// The headers of a page that is not the last trigger the next request, so
	// that page's body is read in the background.
	var prefetching chan error
	for {
		if err := s.checkFastLoop(ctx); err != nil {
			return err
		}
		res, err := s.fetch(ctx)
		if errors.Is(err, errWatchdog) {
			continue
		}
		if err != nil {
			return err
		}
		if prefetching != nil {
			if err := <-prefetching; err != nil {
				res.Body.Close()
				return err
			}
			prefetching = nil
		}

		if res.StatusCode == http.StatusConflict {
			discard(res)
			s.crowd.record(func(stats *CrowdStats) { stats.Refetches++ })
			s.expired, s.bustCache = cmp.Or(s.Handle, s.expired), true
			s.restart(res.Header.Get("Electric-Handle"))
			continue
		}
		if err := s.advance(res.Header); err != nil {
			res.Body.Close()
			return err
		}
		if _, upToDate := res.Header["Electric-Up-To-Date"]; !upToDate {
			read := make(chan error, 1)
			s.crowd.running.Go(func() { read <- readMessages(res) })
			s.live, prefetching = false, read
			continue
		}
		if err := readMessages(res); err != nil {
			return err
		}
		s.cameUpToDate(res.Header)
		if s.Once {
			return nil
		}
	}
}

func (s *subscriber) restart(handle string) {
	s.Handle, s.Offset, s.cursor, s.live, s.loading = handle, "-1", "", false, true
}

func (s *subscriber) advance(h http.Header) error {
	required := []string{"Electric-Handle", "Electric-Offset", "Electric-Schema"}
	if s.live {
		required[2] = "Electric-Cursor"
	}
	for _, name := range required {
		if h.Get(name) == "" {
			return fmt.Errorf("the answer has no %s", name)
		}
	}
	s.Handle, s.Offset, s.cursor = h.Get("Electric-Handle"), h.Get("Electric-Offset"), h.Get("Electric-Cursor")
	return nil
}

func (s *subscriber) cameUpToDate(h http.Header) {
	if s.loading {
		s.crowd.recordRecovery(s)
	}
	if s.live && h.Get("Electric-Has-Data") == "true" {
		s.crowd.record(func(stats *CrowdStats) { stats.Updates++ })
	}
	s.live, s.loading, s.recent, s.fastLoops = true, false, nil, 0
}

// checkFastLoop notices requests that make no progress. The first time it starts
// afresh, then it backs off, and in the end it gives up.
func (s *subscriber) checkFastLoop(ctx context.Context) error {
	if s.live {
		return nil
	}
	s.recent = slices.DeleteFunc(s.recent, func(v visit) bool { return time.Since(v.at) >= fastLoopWindow })
	s.recent = append(s.recent, visit{time.Now(), s.Offset})
	same := 0
	for _, v := range s.recent {
		if v.offset == s.Offset {
			same++
		}
	}
	if same < fastLoopLength {
		return nil
	}
	switch s.fastLoops++; s.fastLoops {
	case 1:
		s.expired, s.recent = "", nil
		s.restart("")
	case fastLoopsFatal:
		return errors.New("stuck in a fast retry loop")
	default:
		_ = pause.For(ctx, s.jitter(100*time.Millisecond<<s.fastLoops))
	}
	return nil
}

// fetch sends the next request until it gets a 2xx or a 409.
func (s *subscriber) fetch(ctx context.Context) (res *http.Response, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer func() {
		if err != nil {
			cancel(nil)
			return
		}
		res.Body = cancelOnClose{res.Body, cancel}
	}()
	if s.live {
		defer time.AfterFunc(watchdog, func() { cancel(errWatchdog) }).Stop()
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.nextURL(), nil)
	if err != nil {
		return nil, err
	}
	if s.Header != nil {
		req.Header = s.Header
	}

	for ceiling := firstBackoff; ctx.Err() == nil; ceiling = min(2*ceiling, maxBackoff) {
		s.crowd.record(func(stats *CrowdStats) { stats.Requests++ })
		status, floor := 0, time.Duration(0)
		res, err := s.crowd.opts.Transport.RoundTrip(req)
		switch {
		case err == nil && (res.StatusCode < http.StatusMultipleChoices || res.StatusCode == http.StatusConflict):
			return res, nil
		case err == nil:
			status, floor = res.StatusCode, retryAfter(res)
		case ctx.Err() != nil:
			continue
		}
		s.crowd.recordError(status, floor)
		if status != 0 && status != http.StatusTooManyRequests && status < http.StatusInternalServerError {
			return nil, fmt.Errorf("the answer is %d", status)
		}
		_ = pause.For(ctx, max(floor, s.jitter(ceiling)))
	}
	return nil, context.Cause(ctx)
}

func (s *subscriber) nextURL() string {
	query := url.Values{"table": {s.Table}, "offset": {s.Offset}, "log": {"full"}}
	for key, value := range map[string]string{
		"where": s.Where, "handle": s.Handle, "expired_handle": s.expired, "secret": s.crowd.opts.Secret,
	} {
		if value != "" {
			query.Set(key, value)
		}
	}
	if s.live {
		query.Set("live", "true")
		query.Set("cursor", s.cursor)
	}
	if s.bustCache {
		query.Set("cache-buster", strconv.FormatUint(s.rand.Uint64(), 36))
		s.bustCache = false
	}
	return s.crowd.opts.URL + "/v1/shape?" + query.Encode()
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

func readMessages(res *http.Response) error {
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	if err != nil {
		return fmt.Errorf("read the body: %w", err)
	}
	if !bytes.HasPrefix(body, []byte("[")) || !json.Valid(body) {
		return errors.New("the body is not a JSON array")
	}
	return nil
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
