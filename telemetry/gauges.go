package telemetry

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

var (
	inUseDesc     = describe("permits_in_use", "Permits held now.", "class")
	limitDesc     = describe("permit_limit", "Most permits that may be held: the setting, or this gate's share of a fleet's.", "class")
	waitersDesc   = describe("waiters", "Requests waiting for a permit, or for another request's creation.", "class")
	returningDesc = describe("returning_clients", "Refused requests whose Retry-After has not yet passed.", "class")
	oldestDesc    = describe("oldest_permit_age_seconds", "Age of the oldest permit held; 0 if none is.", "class")
	windowDesc    = describe("adaptive_limit", "Most initial permits that may be waiting for the upstream's headers.")
	pendingDesc   = describe("creations_pending", "Initial permits that are waiting for the upstream's headers.")
	shapesDesc    = describe("known_shapes", "Shapes known to exist in this epoch.")
	doubtedDesc   = describe("doubted_shapes", "Shapes that must be checked before they are read again.")
	checksDesc    = describe("checks_pending", "Checks of doubted shapes that are under way.")
	upstreamDesc  = describe("upstream_state", "1 for the state that the upstream is in, 0 for the others.", "state")
	pausedDesc    = describe("paused", "1 while an operator holds new requests.")
	drainingDesc  = describe("draining", "1 once the gate is shutting down.")
	dryRunDesc    = describe("dry_run", "1 if the gate only counts, and lets everything pass.")
)

// gauges reads the gate at each scrape, so that it cannot drift from it, and
// costs a request nothing.
type gauges struct{ gate *middleware.Gate }

func (g gauges) collect(ch chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		ch <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	status, oldest := g.gate.Status(), g.oldest()
	for _, c := range status.Classes {
		class := c.Class.String()
		gauge(inUseDesc, float64(c.InUse), class)
		gauge(limitDesc, float64(c.Limit), class)
		gauge(waitersDesc, float64(c.Waiters+c.Followers), class)
		gauge(returningDesc, float64(c.Returning), class)
		gauge(oldestDesc, oldest[c.Class].Seconds(), class)
	}
	initial := status.Classes[admission.Initial]
	gauge(windowDesc, float64(initial.Window))
	gauge(pendingDesc, float64(initial.Pending))
	gauge(shapesDesc, float64(status.Shapes))
	gauge(doubtedDesc, float64(status.Doubted))
	gauge(checksDesc, float64(status.Checks))
	for _, state := range []protocol.Health{protocol.Up, protocol.ReadOnly, protocol.Down} {
		gauge(upstreamDesc, indicator(status.Upstream == state), state.String())
	}
	gauge(pausedDesc, indicator(status.Paused))
	gauge(drainingDesc, indicator(status.Draining))
	gauge(dryRunDesc, indicator(status.DryRun))
}

// oldest returns the age of each class's oldest permit.
func (g gauges) oldest() []time.Duration {
	ages := make([]time.Duration, len(admission.Classes()))
	permits, now := g.gate.Permits(), time.Now()
	for _, p := range permits {
		ages[p.Class] = max(ages[p.Class], now.Sub(p.Since))
	}
	return ages
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(prometheus.BuildFQName(namespace, "", name), help, labels, nil)
}

func indicator(on bool) float64 {
	if on {
		return 1
	}
	return 0
}
