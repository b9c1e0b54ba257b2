package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
)

// The TypeScript client's defaults.
const (
	firstBackoff    = time.Second
	maxBackoff      = 32 * time.Second
	watchdog        = 45 * time.Second
	fastLoopWindow  = 500 * time.Millisecond
	fastLoopLength  = 5 // requests at one offset within the window
	fastLoopsFatal  = 5
	maxStaleRetries = 3
)

var (
	errWatchdog     = errors.New("no answer to a long poll")
	errSubsetDue    = errors.New("it is time for a subset")
	errTokenExpired = errors.New("the token has expired")
)

// A subscriber is the state of one running [Client].
type subscriber struct {
	Client
	account
	crowd     *Crowd
	transport http.RoundTripper
	rand      *rand.Rand
	cookies   []*http.Cookie

	requestSilence, bodySilence silence

	live            bool
	loading         bool // has started from -1, and is not up to date yet
	cursor, expired string
	bustCache       bool
	recent          []attempt
	fastLoops       int
	staleRetries    int
	healed          bool       // has started afresh over a stale handle, and is not up to date yet
	reading         chan error // gives the outcome of a body that is read in the background
	subsetDue       time.Time
	shortStreams    int // in a row, since it last came up to date
}

type attempt struct {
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
	s.subsetDue = time.Now().Add(s.Subsets)

	for {
		if err := s.checkFastLoop(ctx); err != nil {
			return err
		}
		began := time.Now()
		res, err := s.fetch(ctx, s.query())
		switch {
		case errors.Is(err, errWatchdog):
			continue
		case errors.Is(err, errTokenExpired):
			s.renew(ctx)
			continue
		case errors.Is(err, errSubsetDue):
			err = s.fetchSubset(ctx)
		case err == nil:
			err = s.receive(ctx, res, began)
		}
		if err != nil || s.Once && s.live {
			return err
		}
	}
}

// receive acts on a 2xx or a 409 to a request whose first try was at began, and sees
// to it that its body is closed.
func (s *subscriber) receive(ctx context.Context, res *answer, began time.Time) error {
	if err := s.finishReading(); err != nil {
		res.close()
		return err
	}
	handle := res.Header.Get("Electric-Handle")
	switch {
	case res.StatusCode == http.StatusConflict:
		res.discard()
		if s.streams() {
			s.streamEnded(ctx, began)
		}
		s.record(func(all *CrowdStats, own *ClientStats) { all.Refetches++; own.Refetches++ })
		s.expired, s.bustCache = cmp.Or(s.Handle, s.expired), true
		s.restart(handle)
		return nil
	case handle != "" && handle == s.expired:
		res.close()
		return s.retryStale()
	}
	if err := s.advance(res); err != nil {
		res.close()
		return err
	}
	if s.streams() {
		return s.readStream(ctx, res, began)
	}

	// The headers of a page that is not the last trigger the next request, so
	// that page's body is read in the background.
	_, upToDate := res.Header["Electric-Up-To-Date"]
	if !upToDate && !s.live {
		read := make(chan error, 1)
		s.crowd.running.Go(func() { read <- s.readMessages(ctx, res) })
		s.reading = read
		return nil
	}
	if err := s.readMessages(ctx, res); err != nil {
		return err
	}
	if !upToDate {
		// A live client stays live, and polls again at once. Virtual time must pass
		// even if such answers never end.
		return pause.For(ctx, time.Millisecond-time.Since(began))
	}
	s.cameUpToDate(res.Header)
	return nil
}

func (s *subscriber) finishReading() error {
	if s.reading == nil {
		return nil
	}
	defer func() { s.reading = nil }()
	return <-s.reading
}

// restart drops the client's rows and schema, and has it load the shape from the start.
func (s *subscriber) restart(handle string) {
	s.Handle, s.Offset, s.cursor, s.live, s.loading, s.staleRetries = handle, "-1", "", false, true, 0
	s.Schema, s.shortStreams = "", 0
	s.record(func(*CrowdStats, *ClientStats) { clear(s.rows); s.unbroken = 0 })
}

// retryStale takes an answer with the expired handle for the work of a cache. The
// client asks again past the cache, then starts afresh once, and then gives up.
func (s *subscriber) retryStale() error {
	s.record(func(all *CrowdStats, _ *ClientStats) { all.Stale++ })
	s.live, s.bustCache, s.shortStreams = false, true, 0
	if s.staleRetries++; s.staleRetries <= maxStaleRetries {
		return nil
	}
	if s.healed {
		return errors.New("the answers keep naming a handle that has expired")
	}
	s.expired, s.healed = "", true
	s.restart("")
	return nil
}

// advance takes the headers of an answer. Of the schemas, it keeps the first.
func (s *subscriber) advance(res *answer) error {
	h := res.Header
	required := []string{"Electric-Handle", "Electric-Offset", "Electric-Schema"}
	if s.live {
		required[2] = "Electric-Cursor"
	}
	for _, name := range required {
		if h.Get(name) == "" {
			return fmt.Errorf("the answer has no %s", name)
		}
	}
	s.Handle, s.Offset, s.staleRetries = h.Get("Electric-Handle"), h.Get("Electric-Offset"), 0
	s.cursor = cmp.Or(h.Get("Electric-Cursor"), s.cursor)
	if s.Schema == "" && h.Get("Electric-Schema") != "" {
		s.Schema = h.Get("Electric-Schema")
		s.auditSchema(res)
	}
	res.strict = strings.Contains(s.Schema, strictNote)
	return nil
}

func (s *subscriber) cameUpToDate(h http.Header) {
	if s.loading {
		s.recordRecovery()
	}
	if s.live && h.Get("Electric-Has-Data") == "true" {
		s.record(func(all *CrowdStats, _ *ClientStats) { all.Updates++ })
	}
	s.live, s.loading, s.healed, s.recent, s.fastLoops = true, false, false, nil, 0
}

// fetchSubset asks for a subset in place of the next poll. On a 409 the client
// keeps its rows and goes on from the new shape's end, so it can miss writes.
func (s *subscriber) fetchSubset(ctx context.Context) error {
	s.live = false
	for old, began := s.Handle, time.Now(); ; {
		query := s.query()
		query.Set("subset__where", "true")
		res, err := s.fetch(ctx, query)
		if errors.Is(err, errTokenExpired) {
			s.renew(ctx)
			continue
		}
		if err != nil {
			return err
		}
		if _, err := s.readBody(ctx, res); err != nil {
			return err
		}
		if res.StatusCode == http.StatusConflict {
			s.expired, s.bustCache = s.Handle, true
			s.Handle = cmp.Or(res.Header.Get("Electric-Handle"), s.Handle)
			_ = pause.For(ctx, time.Millisecond) // Virtual time must pass even if the 409s never end.
			continue
		}
		if s.Handle != old {
			s.Offset = res.Header.Get("Electric-Offset")
		}
		s.subsetDue = time.Now().Add(s.Subsets)
		s.record(func(all *CrowdStats, own *ClientStats) {
			all.Subsets++
			own.SlowestSubset = max(own.SlowestSubset, time.Since(began))
		})
		return nil
	}
}

// checkFastLoop notices requests that make no progress. The first time it starts
// afresh, then it backs off, and in the end it gives up.
func (s *subscriber) checkFastLoop(ctx context.Context) error {
	if s.live {
		return nil
	}
	s.recent = slices.DeleteFunc(s.recent, func(a attempt) bool { return time.Since(a.at) >= fastLoopWindow })
	s.recent = append(s.recent, attempt{time.Now(), s.Offset})
	same := 0
	for _, a := range s.recent {
		if a.offset == s.Offset {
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
		s.recent = nil
	}
	return nil
}
