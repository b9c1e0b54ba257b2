package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/gatekeeper/gatekeeper/collapse"
)

// InstrumentCollapser registers the collapser's metrics with reg.
func InstrumentCollapser(c *collapse.Collapser, reg prometheus.Registerer) error {
	return register(reg, "collapser",
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Namespace: namespace, Name: "collapse_followers",
			Help: "Long polls that are waiting on another's upstream request.",
		}, func() float64 { return float64(c.Stats().Followers) }),
		prometheus.NewCounterFunc(prometheus.CounterOpts{
			Namespace: namespace, Name: "collapse_shared_total",
			Help: "Long polls answered from another's upstream request.",
		}, func() float64 { return float64(c.Stats().Shared) }),
	)
}
