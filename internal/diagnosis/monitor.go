package diagnosis

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/collapse"
	"github.com/gatekeeper/gatekeeper/internal/cutover"
	"github.com/gatekeeper/gatekeeper/internal/fleet"
	"github.com/gatekeeper/gatekeeper/middleware"
)

const (
	sampleInterval = time.Second
	maxSamples     = 900 // 15 minutes
	maxEvents      = 50
)

// Options says what a [Monitor] watches. Those that are not optional are required.
type Options struct {
	Gate    *middleware.Gate
	Traffic *Traffic
	Logger  *slog.Logger

	// ShuttingDown reports a shutdown whose drain may not have begun.
	ShuttingDown func() bool

	Outside   Outside               // optional
	Collapser *collapse.Collapser   // optional
	Switch    func() cutover.Status // optional
	Fleet     func() fleet.Status   // optional
}

// A Sample is one second of the gate's life.
type Sample struct {
	Time          int64         `json:"time"` // Unix milliseconds
	Classes       []ClassSample `json:"classes"`
	AdaptiveLimit int           `json:"adaptive_limit"`
	Upstream      string        `json:"upstream"`

	// These count since the last sample.
	Answers    Answers        `json:"answers,omitzero"`
	Refused    map[string]int `json:"refused,omitempty"`    // by reason
	WouldWait  int            `json:"would_wait,omitempty"` // in a dry run
	Traded     int            `json:"traded,omitempty"`
	turnedAway map[string]int
}

// ClassSample is a [Class] in a sample.
type ClassSample struct {
	Limit     int `json:"limit"`
	InUse     int `json:"in_use"`
	Waiting   int `json:"waiting"`
	Returning int `json:"returning"`
}

// A Monitor remembers what the gate forgets: its last minutes, second by second,
// and its latest events. So a dashboard that is opened because of an alert shows
// what led to it. It logs its findings, and is a prometheus.Collector of them.
type Monitor struct {
	opts    Options
	stop    func()
	latest  atomic.Pointer[Report] // as of the last sample
	overdue atomic.Pointer[overdue]

	// Counted on the request path, and but for the first, since the last sample.
	created           atomic.Int64   // initial permits granted
	refused           []atomic.Int64 // by reason
	wouldWait, traded atomic.Int64

	mu        sync.Mutex
	samples   []Sample       // oldest first
	sampled   Answers        // the totals at the last sample
	outside   map[string]int // and those of opts.Outside
	succeeded time.Time      // of the last sample with a success
	events    []Event        // oldest first
	backlog   backlog
	findings  map[Code]*episode

	// As the events last told of them.
	settings      map[string]string
	upstreamSince time.Time
	switchPhase   middleware.SwitchPhase
}

// Start returns a monitor that samples the gate until it is closed.
func Start(opts Options) *Monitor {
	m := &Monitor{
		opts:          opts,
		refused:       make([]atomic.Int64, len(middleware.Reasons())),
		settings:      settingsOf(opts.Gate.Limits(), opts.Gate.Tables()),
		upstreamSince: time.Now(),
		outside:       make(map[string]int),
		findings:      make(map[Code]*episode),
	}
	m.recordLocked("start", "Gate started")
	m.sample()
	opts.Gate.Observe(monitorObserver{m})

	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { m.run(ctx) })
	m.stop = func() {
		cancel()
		wg.Wait()
	}
	return m
}

// Close stops the sampling.
func (m *Monitor) Close() { m.stop() }

// Latest returns the report of the last sample, which costs nothing. It must not
// be modified.
func (m *Monitor) Latest() *Report { return m.latest.Load() }

// History returns the samples that are later than a time in Unix milliseconds.
func (m *Monitor) History(after int64) []Sample {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.samples), func(s Sample) bool { return s.Time <= after })
}

func (m *Monitor) run(ctx context.Context) {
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

func (m *Monitor) sample() {
	status := m.opts.Gate.Status()
	s := Sample{
		Time:          time.Now().UnixMilli(),
		AdaptiveLimit: status.Classes[admission.Initial].Window,
		Upstream:      status.Upstream.String(),
		Refused:       make(map[string]int),
		WouldWait:     int(m.wouldWait.Swap(0)),
		Traded:        int(m.traded.Swap(0)),
	}
	for _, c := range classesOf(status) {
		s.Classes = append(s.Classes, ClassSample{Limit: c.Limit, InUse: c.InUse, Waiting: c.Waiting, Returning: c.Returning})
	}
	for _, reason := range middleware.Reasons() {
		if n := m.refused[reason].Swap(0); n > 0 {
			s.Refused[reason.String()] = int(n)
		}
	}
	m.opts.Traffic.proxies.refill()

	m.mu.Lock()
	totals := m.opts.Traffic.totals()
	s.Answers, m.sampled = totals.plus(-1, m.sampled), totals
	if s.Answers.Succeeded() > 0 {
		m.succeeded = time.Now()
	}
	s.turnedAway = m.opts.Outside.since(m.outside)
	m.samples = last(append(m.samples, s), maxSamples)
	m.mu.Unlock()

	m.latest.Store(new(m.Report()))
	m.logFindings()
}

// monitorObserver counts for a Monitor on the request path.
type monitorObserver struct{ *Monitor }

func (m monitorObserver) Admitted(_ *http.Request, p middleware.Permit) {
	if p.Class == admission.Initial {
		m.created.Add(1)
	}
	if p.WouldWait {
		m.wouldWait.Add(1)
	}
}

func (m monitorObserver) Released(_ *http.Request, p middleware.Release) {
	if p.Reason == middleware.Traded {
		m.traded.Add(1)
	}
}

func (m monitorObserver) Refused(_ *http.Request, f middleware.Refusal) { m.refused[f.Reason].Add(1) }
