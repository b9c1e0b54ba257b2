package warm

import (
	"context"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/store"
)

const (
	// readTimeout keeps a silent store from holding up a scrape.
	readTimeout = 3 * time.Second
	// maxExplained is how many of a run's failed jobs a status reads.
	maxExplained = 10_000
)

// Status is the state of warming, across all that use the store.
type Status struct {
	Mode         string    `json:"mode"`    // "record" or "auto"
	Shapes       int       `json:"shapes"`  // recorded
	Pending      int       `json:"pending"` // jobs of unfinished runs
	LastFinished time.Time `json:"last_finished,omitzero"`
	// Unrecorded says which requests a gate last left out, if any.
	Unrecorded string `json:"unrecorded,omitempty"`
	Run        *Run   `json:"run,omitempty"` // the newest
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
	// Problem is why the work on it stopped, if an operator must act.
	Problem string `json:"problem,omitempty"`
	// Causes are those of the jobs that failed or wait for a retry, the commonest
	// first. They count no more than 10,000 jobs.
	Causes []Cause `json:"causes,omitempty"`
}

// A Monitor reads the state of warming from the store, for the admin API and as
// a prometheus.Collector. However many ask, it reads at most once a second.
type Monitor struct {
	mode     string
	recorder *Recorder

	reading chan struct{} // a mutex for what follows, whose wait can be cancelled
	state   state
	err     error
	stale   time.Time
}

// A state is what a Monitor has read.
type state struct {
	store.Summary
	causes []Cause // of the newest run
}

// failures changes whenever the newest run's causes may have.
func (s state) failures() (id [3]int) {
	if len(s.Runs) > 0 {
		id = [...]int{int(s.Runs[0].ID), s.Runs[0].Failed, s.Runs[0].Retrying}
	}
	return id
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
	status := Status{Mode: m.mode, Shapes: sum.Shapes, Pending: sum.Pending, LastFinished: sum.LastFinished, Unrecorded: sum.Unrecorded}
	if len(sum.Runs) > 0 {
		r := sum.Runs[0]
		status.Run = &Run{
			ID: int64(r.ID), Target: r.Target, Started: r.Started, Ended: r.Ended, Active: r.Owned,
			Warmed: r.Warmed, Failed: r.Failed, Pending: r.Pending(), Retrying: r.Retrying,
			Problem: r.Problem, Causes: sum.causes,
		}
	}
	return status, nil
}

func (m *Monitor) read(ctx context.Context) (state, error) {
	select {
	case m.reading <- struct{}{}:
		defer func() { <-m.reading }()
	case <-ctx.Done():
		return state{}, ctx.Err()
	}
	if start := time.Now(); start.After(m.stale) {
		timed, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		m.err = m.refresh(timed)
		if ctx.Err() == nil { // One caller's impatience is no news for the next.
			m.stale = time.Now().Add(restAfter(start, time.Second))
		}
	}
	return m.state, m.err
}

func (m *Monitor) refresh(ctx context.Context) (err error) {
	shard, next := m.recorder.opts.Store, state{causes: m.state.causes}
	if next.Summary, err = shard.Summary(ctx); err != nil {
		return err
	}
	if next.failures() != m.state.failures() {
		next.causes = nil
		if len(next.Runs) > 0 {
			var read int
			err = eachFailed(ctx, newClient(shard), next.Runs[0].ID, func(j failedJob) bool {
				next.causes = addCause(next.causes, j)
				read++
				return read < maxExplained
			})
		}
	}
	if err == nil {
		m.state = next
	}
	return err
}
