package admin

import (
	"net/http"
	"slices"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/fleet"
	"github.com/gatekeeper/gatekeeper/middleware"
)

// Status is the answer to GET /api/status.
type Status struct {
	Summary Summary   `json:"summary"`
	Time    time.Time `json:"time"`
	Version string    `json:"version"`

	Upstream      string    `json:"upstream"`
	UpstreamSince time.Time `json:"upstream_since"`
	Paused        bool      `json:"paused"`
	Draining      bool      `json:"draining"`
	DryRun        bool      `json:"dry_run"`

	Epoch        uint64    `json:"epoch"`
	EpochStarted time.Time `json:"epoch_started"`
	EpochCause   string    `json:"epoch_cause"`
	Shapes       int       `json:"shapes"`

	Limits     Limits     `json:"limits"`
	Classes    []Class    `json:"classes"`
	Recovery   *Recovery  `json:"recovery,omitempty"`
	LastMinute LastMinute `json:"last_minute"`
	Events     []Event    `json:"events"` // newest first

	// SharedPolls counts the long polls that wait on another's request, and so
	// hold no permit.
	SharedPolls int `json:"shared_polls"`

	Fleet *fleet.Status `json:"fleet,omitempty"`

	// Features lists the optional routes under /api/ that this gate has.
	Features []string `json:"features"`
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

// LastMinute counts what clients met lately, or would have in a dry run.
type LastMinute struct {
	Refused   int            `json:"refused"`
	Reasons   map[string]int `json:"reasons"`
	WouldWait int            `json:"would_wait,omitempty"`
}

func (s *shard) getStatus(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, s.status())
}

func (s *shard) status() Status {
	gate := s.Gate.Status()
	status := Status{
		Time:         time.Now(),
		Version:      s.server.opts.Version,
		Upstream:     gate.Upstream.String(),
		Paused:       gate.Paused,
		Draining:     gate.Draining || s.server.unready.Load(),
		DryRun:       gate.DryRun,
		Features:     s.features,
		Epoch:        gate.Epoch,
		EpochStarted: gate.EpochStarted,
		EpochCause:   string(gate.EpochCause),
		Shapes:       gate.Shapes,
		Limits:       limitsOf(gate.Limits),
	}
	for _, c := range gate.Classes {
		status.Classes = append(status.Classes, Class{
			Class: c.Class.String(), Limit: c.Limit, InUse: c.InUse,
			Waiting: c.Waiters + c.Followers, Returning: c.Returning, Rate: c.Rate,
			AdaptiveLimit: c.Window, Pending: c.Pending,
		})
	}
	if s.Collapser != nil {
		status.SharedPolls = s.Collapser.Stats().Followers
	}
	if s.Fleet != nil {
		status.Fleet = new(s.Fleet())
	}
	s.monitor.recall(gate, &status)
	status.Summary = summarize(status)
	return status
}

// recall fills in the parts of a status that need memory.
func (m *monitor) recall(gate middleware.Status, status *Status) {
	m.mu.Lock()
	defer m.mu.Unlock()
	status.UpstreamSince = m.upstreamSince
	status.Recovery = m.trackLocked(gate)
	status.Events = slices.Clone(m.events)
	slices.Reverse(status.Events)

	minute := LastMinute{Reasons: make(map[string]int)}
	for _, s := range last(m.samples, int(time.Minute/sampleInterval)) {
		minute.WouldWait += int(s.WouldWait)
		for reason, n := range s.Refused {
			minute.Refused += int(n)
			minute.Reasons[reason] += int(n)
		}
	}
	status.LastMinute = minute
}
