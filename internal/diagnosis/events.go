package diagnosis

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/internal/cutover"
	"github.com/gatekeeper/gatekeeper/internal/fleet"
	"github.com/gatekeeper/gatekeeper/internal/words"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// Event is a change in the gate's state, told in words.
type Event struct {
	Time time.Time `json:"time"`
	Kind string    `json:"kind"` // start, epoch, up, down, limits, pause, drain, cleared or switch
	Text string    `json:"text"`
}

func (m monitorObserver) Changed(c middleware.Change) {
	tables := m.opts.Gate.Tables()
	m.mu.Lock()
	defer m.mu.Unlock()
	switch s := c.Status; c.Kind {
	case middleware.EpochChanged:
		m.trackLocked(s, nil)
		m.recordLocked("epoch", fmt.Sprintf("Epoch %d: %s", s.Epoch, explainEpoch(s.EpochCause)))
	case middleware.UpstreamChanged:
		if s.Upstream == protocol.Up {
			m.recordLocked("up", "Upstream is back after "+words.Span(time.Since(m.upstreamSince)))
		} else {
			m.recordLocked("down", "Upstream is "+s.Upstream.String())
		}
		m.upstreamSince = time.Now()
	case middleware.LimitsChanged:
		before := m.settings
		m.settings = settingsOf(s.Limits, tables)
		if changes := changed(before, m.settings); changes != "" {
			m.recordLocked("limits", "Limits: "+changes)
		}
	case middleware.PauseChanged:
		if s.Paused {
			m.recordLocked("pause", "Paused")
		} else {
			m.recordLocked("pause", "Resumed")
		}
	case middleware.DrainStarted:
		m.recordLocked("drain", "Drain started")
	}
}

// followSwitchLocked records each phase of a switch that it sees begin.
func (m *Monitor) followSwitchLocked(s *cutover.Status) {
	if s == nil || s.Phase == m.switchPhase {
		return
	}
	if m.switchPhase != "" && s.To != "" {
		m.recordLocked("switch", fmt.Sprintf("Switch to %s: %s", s.To, s.Phase))
	}
	m.switchPhase = s.Phase
}

func (m *Monitor) recordLocked(kind, text string) {
	m.events = last(append(m.events, Event{time.Now(), kind, text}), maxEvents)
}

func explainEpoch(cause middleware.EpochCause) string {
	switch cause {
	case middleware.CauseUnreachable:
		return "shapes were lost while the upstream was unreachable"
	case middleware.CauseUnhealthy:
		return "shapes were lost while the upstream was unhealthy"
	case middleware.CauseSurprises:
		return "many shapes changed at once"
	case "operator":
		return "started by an operator"
	case "witnesses":
		return "recorded shapes were found to be gone"
	case fleet.CauseFleet:
		return "seen by another replica"
	default:
		return string(cause)
	}
}

// settingsOf writes out all that can be changed live, by name.
func settingsOf(l admission.Limits, tables admission.Tables) map[string]string {
	settings := map[string]string{
		"initial": fmt.Sprint(l.Initial), "initial_min": fmt.Sprint(l.InitialMin), "initial_target": l.InitialTarget.String(),
		"existing": fmt.Sprint(l.Existing), "subset": fmt.Sprint(l.Subset),
		"max_wait": l.MaxWait.String(), "max_waiters": fmt.Sprint(l.MaxWaiters),
	}
	for table, priority := range tables.Priorities {
		settings["priority of "+TableLabel(table, "")] = priority.String()
	}
	for table, limit := range tables.Limits {
		settings["limit of "+TableLabel(table, "")] = fmt.Sprint(limit)
	}
	return settings
}

// changed lists the settings that differ: "initial 300 → 50".
func changed(from, to map[string]string) string {
	both := maps.Clone(from)
	maps.Copy(both, to)
	var changes []string
	for _, name := range slices.Sorted(maps.Keys(both)) {
		if from[name] != to[name] {
			changes = append(changes, fmt.Sprintf("%s %s → %s", name, cmp.Or(from[name], "none"), cmp.Or(to[name], "none")))
		}
	}
	return strings.Join(changes, ", ")
}
