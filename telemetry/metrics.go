package telemetry

import (
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gatekeeper/gatekeeper/middleware"
)

const namespace = "gatekeeper"

// Instrument registers the gate's metrics with reg, and counts its requests
// from now on. On an error, nothing is registered.
//
// To put several gates in one registry, tell them apart with
// [prometheus.WrapRegistererWith].
func Instrument(g *middleware.Gate, reg prometheus.Registerer) error {
	counters := newCounters()
	if err := register(reg, "gate", append(counters.collectors, prometheus.CollectorFunc(gauges{g}.collect))...); err != nil {
		return err
	}
	g.Observe(counters)
	return nil
}

// register registers all of cs, or none.
func register(reg prometheus.Registerer, subject string, cs ...prometheus.Collector) error {
	if err := reg.Register(collectors(cs)); err != nil {
		return fmt.Errorf("register %s metrics: %w", subject, err)
	}
	return nil
}

// collectors makes one collector of many.
type collectors []prometheus.Collector

func (cs collectors) Describe(ch chan<- *prometheus.Desc) {
	for _, c := range cs {
		c.Describe(ch)
	}
}

func (cs collectors) Collect(ch chan<- prometheus.Metric) {
	for _, c := range cs {
		c.Collect(ch)
	}
}
