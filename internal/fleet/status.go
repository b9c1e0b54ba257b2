package fleet

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Status is the fleet as one replica saw it in its last round.
type Status struct {
	Name string `json:"name"`
	// Connected is false while the replica has no database, and serves on a
	// conservative share.
	Connected bool `json:"connected"`
	// Since is when Connected last changed.
	Since time.Time `json:"since"`
	// Failures counts the rounds that failed.
	Failures uint64 `json:"failures"`
	// Initial and Subset are the fleet's totals.
	Initial int `json:"initial"`
	Subset  int `json:"subset"`
	// Replicas are in order of ID. Without the database, the others are as they
	// were last read.
	Replicas []Replica `json:"replicas"`
}

// Status returns a copy that the caller may keep. It makes no query.
func (m *Member) Status() Status {
	m.mu.Lock()
	status := m.status
	m.mu.Unlock()

	status.Replicas = slices.Clone(status.Replicas)
	for i, r := range status.Replicas {
		status.Replicas[i].Tables = maps.Clone(r.Tables)
		if r.Lost {
			status.Replicas[i].Shares = Shares{}
		}
	}
	slices.SortFunc(status.Replicas, func(a, b Replica) int { return cmp.Compare(a.ID, b.ID) })
	return status
}

// report publishes the result of a round, and logs a change of state.
func (m *Member) report(err error) {
	status := m.status // no other goroutine writes it
	if connected := err == nil; connected != status.Connected || status.Since.IsZero() {
		status.Connected, status.Since = connected, time.Now()
		if connected {
			m.logger.Info("fleet joined", "replicas", m.size, "round_every", roundEvery, "lease", leaseFor)
		} else {
			m.logger.Warn("fleet has no database; serving on a conservative share", "error", err)
		}
	}
	if err != nil {
		status.Failures++
	}
	status.Name, status.Initial, status.Subset = m.name, m.parts.initial.total(), m.parts.subset.total()
	status.Replicas = append(slices.Clip(m.others), Replica{ID: m.id, Self: true, Shares: m.parts.shares()})

	m.mu.Lock()
	defer m.mu.Unlock()
	m.status = status
}
