package warm

import (
	"context"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/store"
)

// readTimeout keeps a silent store from holding up a scrape.
const readTimeout = 3 * time.Second

// Status is the state of warming, across all that use the store.
type Status struct {
	Mode         string    `json:"mode"`    // "record" or "auto"
	Shapes       int       `json:"shapes"`  // recorded
	Pending      int       `json:"pending"` // jobs of unfinished runs
	LastFinished time.Time `json:"last_finished,omitzero"`
	Run          *Run      `json:"run,omitempty"` // the newest
}

// A Run is the state of one run. One that is neither ended nor active has been
// interrupted, or left with distant retries.
type Run struct {
	ID       int64     `json:"id"`
	Target   string    `json:"target"`
	Started  time.Time `json:"started"`
	Ended    time.Time `json:"ended,omitzero"`
	Active   bool      `json:"active"` // a live process works on it
	Warmed   int       `json:"warmed"`
	Failed   int       `json:"failed"`
	Pending  int       `json:"pending"`
	Retrying int       `json:"retrying"` // of those pending
}

// A Monitor reads the state of warming from the store, for the admin API and as
// a prometheus.Collector. However many ask, it reads at most once a second.
type Monitor struct {
	mode     string
	recorder *Recorder

	reading chan struct{} // a mutex for what follows, whose wait can be cancelled
	summary store.Summary
	err     error
	stale   time.Time
}

// NewMonitor returns a Monitor of a recorder and its store.
func NewMonitor(mode string, recorder *Recorder) *Monitor {
	return &Monitor{mode: mode, recorder: recorder, reading: make(chan struct{}, 1)}
}

// Status fails while the store is away.
func (m *Monitor) Status(ctx context.Context) (Status, error) {
	sum, err := m.read(ctx)
	if err != nil {
		return Status{Mode: m.mode}, err
	}
	status := Status{Mode: m.mode, Shapes: sum.Shapes, Pending: sum.Pending, LastFinished: sum.LastFinished}
	if len(sum.Runs) > 0 {
		r := sum.Runs[0]
		status.Run = &Run{
			ID: int64(r.ID), Target: r.Target, Started: r.Started, Ended: r.Ended, Active: r.Owned,
			Warmed: r.Warmed, Failed: r.Failed, Pending: r.Pending(), Retrying: r.Retrying,
		}
	}
	return status, nil
}

func (m *Monitor) read(ctx context.Context) (store.Summary, error) {
	select {
	case m.reading <- struct{}{}:
		defer func() { <-m.reading }()
	case <-ctx.Done():
		return store.Summary{}, ctx.Err()
	}
	if start := time.Now(); start.After(m.stale) {
		timed, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		m.summary, m.err = m.recorder.opts.Store.Summary(timed)
		if ctx.Err() == nil { // One caller's impatience is no news for the next.
			m.stale = time.Now().Add(restAfter(start, time.Second))
		}
	}
	return m.summary, m.err
}
