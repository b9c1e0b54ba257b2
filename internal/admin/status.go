package admin

import (
	"math"
	"net/http"

	"github.com/gatekeeper/gatekeeper/internal/diagnosis"
)

// Status is the answer to GET /api/status.
type Status struct {
	Name string `json:"name,omitempty"` // of the shard
	diagnosis.Report
	Version string `json:"version"`
	Limits  Limits `json:"limits"`

	// Upstreams lists all shards, if they have names.
	Upstreams []Upstream `json:"upstreams,omitempty"`

	// Features lists the optional routes under /api/ that this shard has.
	Features []string `json:"features"`
}

// Upstream is one shard in brief, at most a second ago.
type Upstream struct {
	Name    string            `json:"name"`
	State   string            `json:"state"`
	Summary diagnosis.Finding `json:"summary"`
	InUse   int               `json:"in_use"`
	Waiting int               `json:"waiting"`
}

func (s *shard) getStatus(w http.ResponseWriter, _ *http.Request) {
	status := Status{Name: s.Name, Report: s.monitor.Report(), Version: s.server.opts.Version, Limits: s.limits(), Features: s.features}
	if s.Name != "" {
		for _, other := range s.server.shards {
			report := other.monitor.Latest()
			if other == s {
				report = &status.Report
			}
			inUse, waiting := report.Load()
			status.Upstreams = append(status.Upstreams, Upstream{other.Name, report.Upstream, report.Summary, inUse, waiting})
		}
	}
	writeJSON(w, http.StatusOK, status)
}

func (s *shard) getHistory(w http.ResponseWriter, r *http.Request) {
	after, err := queryInt(r, "since", 0, math.MaxInt64)
	if err != nil {
		writeBadRequest(w, err)
		return
	}
	writeJSON(w, http.StatusOK, s.monitor.History(after))
}
