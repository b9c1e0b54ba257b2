package diagnosis

import (
	"time"

	"github.com/gatekeeper/gatekeeper/internal/cutover"
	"github.com/gatekeeper/gatekeeper/internal/fleet"
	"github.com/gatekeeper/gatekeeper/middleware"
)

// A Report is the state of one gate, and what follows from it.
type Report struct {
	// Summary is the most pressing finding, and Findings are all of them, in that
	// order.
	Summary  Finding   `json:"summary"`
	Findings []Finding `json:"findings"`
	Time     time.Time `json:"time"`

	Upstream      string    `json:"upstream"`
	UpstreamSince time.Time `json:"upstream_since"`
	Paused        bool      `json:"paused"`
	Draining      bool      `json:"draining"`
	DryRun        bool      `json:"dry_run"`

	Epoch        uint64    `json:"epoch"`
	EpochStarted time.Time `json:"epoch_started"`
	EpochCause   string    `json:"epoch_cause"`
	Shapes       int       `json:"shapes"`
	Doubted      int       `json:"doubted"` // shapes that must be checked before they are read
	Checks       int       `json:"checks"`  // under way

	Classes    []Class    `json:"classes"`
	Tables     []Table    `json:"tables"` // that fail, wait or are being created
	Recovery   *Recovery  `json:"recovery,omitempty"`
	LastMinute LastMinute `json:"last_minute"`
	Events     []Event    `json:"events"` // newest first

	// SharedPolls counts the requests that wait on another's, and so hold no permit.
	SharedPolls int `json:"shared_polls"`

	// UntrustedProxy is the address of a proxy whose clients all count as one.
	UntrustedProxy string `json:"untrusted_proxy,omitempty"`

	Sharing *Sharing        `json:"sharing,omitempty"`
	Switch  *cutover.Status `json:"switch,omitempty"`
	Fleet   *fleet.Status   `json:"fleet,omitempty"`

	maxWait time.Duration
	lately  Answers       // in the shortest stretch that has enough to judge by
	quiet   time.Duration // since a response last succeeded
}

// Class is the state of one class's bucket.
type Class struct {
	Class         string  `json:"class"`
	Limit         int     `json:"limit"`
	InUse         int     `json:"in_use"`
	Waiting       int     `json:"waiting"`   // for a permit, or for another request's creation
	Returning     int     `json:"returning"` // refused, and due back
	Rate          float64 `json:"rate"`      // permits a second
	AdaptiveLimit int     `json:"adaptive_limit,omitempty"`
	Pending       int     `json:"pending,omitempty"` // permits under the adaptive limit
}

// Sharing is the collapser's state as the API writes it. Its counts run from the
// gate's start.
type Sharing struct {
	Shared     uint64 `json:"shared"` // answered from another's request
	Hits       uint64 `json:"hits"`   // answered from the cache
	Misses     uint64 `json:"misses"` // passed on
	SavedBytes uint64 `json:"saved_bytes"`
	Entries    int    `json:"entries"`
	Bytes      int64  `json:"bytes"`
	CacheSize  int64  `json:"cache_size"`
	Apart      Apart  `json:"apart,omitzero"`
}

// Apart names the header that keeps most polls from being shared now.
type Apart struct {
	Header    string `json:"header"`
	Polls     int    `json:"polls"`
	Ignorable bool   `json:"ignorable"` // false for one that must count, such as a credential
}

// LastMinute counts what clients met lately. In a dry run, the waits and
// refusals are those that they would have met.
type LastMinute struct {
	Refused   int            `json:"refused"`
	Reasons   map[string]int `json:"reasons"`
	WouldWait int            `json:"would_wait,omitempty"`
	Answers   Answers        `json:"answers"`
	Traded    int            `json:"traded"` // downloads that gave their initial permit for an existing one

	// TurnedAway counts by reason what [Outside] does, for all shards together.
	TurnedAway map[string]int `json:"turned_away,omitempty"`
}

// Load counts the permits in use and the requests that wait, in all classes.
func (r *Report) Load() (inUse, waiting int) {
	for _, c := range r.Classes {
		inUse, waiting = inUse+c.InUse, waiting+c.Waiting
	}
	return inUse, waiting
}

// Report returns the gate's state now. It does no I/O.
func (m *Monitor) Report() Report {
	gate := m.opts.Gate.Status()
	r := Report{
		Time:           time.Now(),
		Upstream:       gate.Upstream.String(),
		UpstreamSince:  gate.UpstreamSince,
		Paused:         gate.Paused,
		Draining:       gate.Draining || m.opts.ShuttingDown(),
		DryRun:         gate.DryRun,
		Epoch:          gate.Epoch,
		EpochStarted:   gate.EpochStarted,
		EpochCause:     string(gate.EpochCause),
		Shapes:         gate.Shapes,
		Doubted:        gate.Doubted,
		Checks:         gate.Checks,
		Classes:        classesOf(gate),
		UntrustedProxy: m.opts.Traffic.proxies.culprit(),
		maxWait:        gate.Limits.MaxWait,
	}
	if m.opts.Collapser != nil {
		s := m.opts.Collapser.Stats()
		r.SharedPolls = s.Followers
		r.Sharing = &Sharing{s.Shared, s.Hits, s.Misses, s.SavedBytes, s.Entries, s.Bytes, s.CacheSize, Apart(s.Apart)}
	}
	if m.opts.Switch != nil {
		r.Switch = new(m.opts.Switch())
	}
	if m.opts.Fleet != nil {
		r.Fleet = new(m.opts.Fleet())
	}
	tables := m.tables(r.Time)
	r.Tables = tables.ranked()

	m.mu.Lock()
	defer m.mu.Unlock()
	r.Recovery = m.trackLocked(gate, tables)
	r.LastMinute, r.lately = m.recallLocked()
	r.quiet = r.Time.Sub(m.succeeded)
	m.followSwitchLocked(r.Switch)
	r.Events = newestFirst(m.events)
	r.Findings = diagnose(&r)
	m.dateLocked(r.Findings, r.Time)
	r.Summary = r.Findings[0]
	return r
}

func classesOf(gate middleware.Status) (classes []Class) {
	for _, c := range gate.Classes {
		classes = append(classes, Class{
			Class: c.Class.String(), Limit: c.Limit, InUse: c.InUse,
			Waiting: c.Waiters + c.Followers, Returning: c.Returning, Rate: c.Rate,
			AdaptiveLimit: c.Window, Pending: c.Pending,
		})
	}
	return classes
}

func (m *Monitor) tables(now time.Time) tableSet {
	late := m.overdue.Load()
	if late == nil || !now.Before(late.stale) {
		late = new(findOverdue(m.opts.Gate.Permits(), now))
		m.overdue.Store(late)
	}
	tables := make(tableSet)
	for name, t := range late.tables {
		*tables.at(name) = *t
	}
	for name, streak := range m.opts.Traffic.failures.sweep(now) {
		tables.at(name).Failing = &streak
	}
	tables.addKinds(m.opts.Gate.Kinds(), now)
	tables.addSettings(m.opts.Gate.Tables())
	return tables
}

// recallLocked adds up the last minute. It also returns the answers of as few of
// its latest seconds as are enough to judge by, so that a busy gate's diagnosis
// follows a change at once.
func (m *Monitor) recallLocked() (minute LastMinute, lately Answers) {
	const leastSamples, leastAnswers = 5, 20
	minute = LastMinute{Reasons: make(map[string]int), TurnedAway: make(map[string]int), Answers: m.opts.Traffic.totals().plus(-1, m.sampled)}
	lately = minute.Answers
	for i, s := range newestFirst(last(m.samples, int(time.Minute/sampleInterval))) {
		minute.WouldWait += s.WouldWait
		minute.Traded += s.Traded
		minute.Answers = minute.Answers.plus(1, s.Answers)
		for reason, n := range s.Refused {
			minute.Refused += n
			minute.Reasons[reason] += n
		}
		for reason, n := range s.turnedAway {
			minute.TurnedAway[reason] += n
		}
		if i < leastSamples || lately.Total() < leastAnswers {
			lately = minute.Answers
		}
	}
	return minute, lately
}
