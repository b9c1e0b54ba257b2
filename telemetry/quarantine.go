package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/gatekeeper/gatekeeper/quarantine"
)

var (
	trackedDesc     = describe("quarantine_tracked", "Budgets that are partly or wholly spent.", "rule")
	capacityDesc    = describe("quarantine_capacity", "Most budgets that can be tracked.", "rule")
	quarantinedDesc = describe("quarantine_refused_total", "Requests that found their budget spent.", "rule")
	untrackedDesc   = describe("quarantine_untracked_total", "Requests let through uncounted, for lack of capacity.", "rule")
)

// InstrumentQuarantine registers the policy's metrics with reg.
func InstrumentQuarantine(p *quarantine.Policy, reg prometheus.Registerer) error {
	return register(reg, "quarantine", prometheus.CollectorFunc(func(ch chan<- prometheus.Metric) {
		for _, s := range p.Stats() {
			rule := string(s.Rule)
			ch <- prometheus.MustNewConstMetric(trackedDesc, prometheus.GaugeValue, float64(s.Tracked), rule)
			ch <- prometheus.MustNewConstMetric(capacityDesc, prometheus.GaugeValue, float64(s.Capacity), rule)
			ch <- prometheus.MustNewConstMetric(quarantinedDesc, prometheus.CounterValue, float64(s.Refused), rule)
			ch <- prometheus.MustNewConstMetric(untrackedDesc, prometheus.CounterValue, float64(s.Untracked), rule)
		}
	}))
}
