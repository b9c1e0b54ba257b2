package admin

import (
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/fleet"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// Event is a change in the gate's state, told in words.
type Event struct {
	Time time.Time `json:"time"`
	Kind string    `json:"kind"` // start, epoch, up, down, limits, pause, drain or cleared
	Text string    `json:"text"`
}

func (m *monitor) Changed(c middleware.Change) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch s := c.Status; c.Kind {
	case middleware.EpochChanged:
		m.trackLocked(s)
		m.recordLocked("epoch", fmt.Sprintf("Epoch %d: %s", s.Epoch, explainEpoch(s.EpochCause)))
	case middleware.UpstreamChanged:
		if s.Upstream == protocol.Up {
			m.recordLocked("up", "Upstream is back after "+Span(time.Since(m.upstreamSince)))
		} else {
			m.recordLocked("down", "Upstream is "+s.Upstream.String())
		}
		m.upstreamSince = time.Now()
	case middleware.LimitsChanged:
		limits := limitsOf(s.Limits)
		if limits != m.limits {
			m.recordLocked("limits", "Limits: "+changedLimits(m.limits, limits))
			m.limits = limits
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

func (m *monitor) recordLocked(kind, text string) {
	m.events = last(append(m.events, Event{time.Now(), kind, text}), maxEvents)
}

func explainEpoch(cause middleware.EpochCause) string {
	switch cause {
	case middleware.CauseUnreachable:
		return "the upstream was unreachable"
	case middleware.CauseUnhealthy:
		return "the upstream failed its health check"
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

// changedLimits lists the fields that differ: "initial 300 → 50".
func changedLimits(from, to Limits) string {
	var changes []string
	for field, was := range reflect.ValueOf(from).Fields() {
		if is := reflect.ValueOf(to).FieldByIndex(field.Index); !is.Equal(was) {
			changes = append(changes, fmt.Sprintf("%s %v → %v", field.Tag.Get("json"), was, is))
		}
	}
	return strings.Join(changes, ", ")
}
