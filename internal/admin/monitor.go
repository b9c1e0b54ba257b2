package admin

import (
	"context"
	"math"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware"
)

const (
	sampleInterval = time.Second
	maxSamples     = 900 // 15 minutes
	maxEvents      = 50
)

// sample is one second of the gate's life.
type sample struct {
	Time          int64            `json:"time"` // Unix milliseconds
	Classes       []classSample    `json:"classes"`
	AdaptiveLimit int              `json:"adaptive_limit"`
	Upstream      string           `json:"upstream"`
	Refused       map[string]int64 `json:"refused,omitempty"`    // by reason, since the last sample
	WouldWait     int64            `json:"would_wait,omitempty"` // likewise, in a dry run
}

type classSample struct {
	Limit     int `json:"limit"`
	InUse     int `json:"in_use"`
	Waiting   int `json:"waiting"`
	Returning int `json:"returning"`
}

// monitor remembers what the gate forgets: its last minutes, second by second,
// and its latest events. So a dashboard that is opened because of an alert shows
// what led to it.
type monitor struct {
	gate *middleware.Gate
	stop func()

	// Counted on the request path.
	created   atomic.Int64   // initial permits granted
	refused   []atomic.Int64 // by reason, since the last sample
	wouldWait atomic.Int64   // since the last sample

	mu            sync.Mutex
	samples       []sample // oldest first
	events        []Event  // oldest first
	backlog       backlog
	limits        Limits
	upstreamSince time.Time
}

func startMonitor(g *middleware.Gate) *monitor {
	m := &monitor{
		gate:          g,
		refused:       make([]atomic.Int64, len(middleware.Reasons())),
		limits:        limitsOf(g.Limits()),
		upstreamSince: time.Now(),
	}
	m.recordLocked("start", "Gate started")
	m.sample()
	g.Observe(m)

	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { m.run(ctx) })
	m.stop = func() {
		cancel()
		wg.Wait()
	}
	return m
}

func (m *monitor) Admitted(_ *http.Request, p middleware.Permit) {
	if p.Class == admission.Initial {
		m.created.Add(1)
	}
	if p.WouldWait {
		m.wouldWait.Add(1)
	}
}

func (m *monitor) Released(*http.Request, middleware.Release) {}

func (m *monitor) Refused(_ *http.Request, f middleware.Refusal) { m.refused[f.Reason].Add(1) }

func (m *monitor) run(ctx context.Context) {
	ticker := time.NewTicker(sampleInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			m.sample()
		case <-ctx.Done():
			return
		}
	}
}

func (m *monitor) sample() {
	status := m.gate.Status()
	s := sample{
		Time:          time.Now().UnixMilli(),
		AdaptiveLimit: status.Classes[admission.Initial].Window,
		Upstream:      status.Upstream.String(),
		Refused:       make(map[string]int64),
		WouldWait:     m.wouldWait.Swap(0),
	}
	for _, c := range status.Classes {
		s.Classes = append(s.Classes, classSample{Limit: c.Limit, InUse: c.InUse, Waiting: c.Waiters + c.Followers, Returning: c.Returning})
	}
	for _, reason := range middleware.Reasons() {
		if n := m.refused[reason].Swap(0); n > 0 {
			s.Refused[reason.String()] = n
		}
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	m.samples = last(append(m.samples, s), maxSamples)
	m.trackLocked(status)
}

// since returns the samples that are later than a time in Unix milliseconds.
func (m *monitor) since(after int64) []sample {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.samples), func(s sample) bool { return s.Time <= after })
}

func (s *shard) getHistory(w http.ResponseWriter, r *http.Request) {
	after, err := queryInt(r, "since", 0, math.MaxInt64)
	if err != nil {
		writeBadRequest(w, err)
		return
	}
	writeJSON(w, http.StatusOK, s.monitor.since(after))
}

// last returns the last n elements of s, or all if there are fewer.
func last[T any](s []T, n int) []T { return s[max(0, len(s)-n):] }
