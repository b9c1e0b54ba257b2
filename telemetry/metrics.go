package telemetry

import (
	"errors"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gatekeeper/gatekeeper/middleware"
)

const namespace = "gatekeeper"

// Instrument registers the gate's metrics with reg, and counts its requests
// from now on. On an error, nothing is registered.
//
// Gates may share a registry. The series of one that has a name carry it in the
// label "upstream". The first gate with no name has no such label, and later
// ones are numbered from 2.
func Instrument(g *middleware.Gate, reg prometheus.Registerer) error {
	counters := newCounters()
	all := append(counters.collectors, prometheus.CollectorFunc(gauges{g}.collect))
	if err := registerAs(reg, "gate", g.Status().Name, all); err != nil {
		return err
	}
	g.Observe(counters)
	return nil
}

// ForUpstream returns a registerer that labels series as [Instrument] labels
// those of the gate of that name. Use it for the gate's collapser and quarantine.
// The gate itself may be given either.
func ForUpstream(reg prometheus.Registerer, name string) prometheus.Registerer {
	if has, _ := reg.(labelled); name == "" || name == has.name {
		return reg
	}
	return labelled{prometheus.WrapRegistererWith(prometheus.Labels{"upstream": name}, reg), name}
}

type labelled struct {
	prometheus.Registerer
	name string
}

// register registers all of cs, or none.
func register(reg prometheus.Registerer, subject string, cs ...prometheus.Collector) error {
	return registerAs(reg, subject, "", cs)
}

func registerAs(reg prometheus.Registerer, subject, name string, cs collectors) error {
	label, err := claim(reg, subject, name)
	if err == nil {
		err = ForUpstream(reg, label).Register(cs)
	}
	if err != nil {
		return fmt.Errorf("register %s metrics: %w", subject, err)
	}
	return nil
}

// claim finds the label that tells one more subject apart from those in reg, and
// reserves it there with a collector that has no series.
func claim(reg prometheus.Registerer, subject, name string) (label string, err error) {
	for n := 1; ; n++ {
		if label = name; name == "" && n > 1 {
			label = fmt.Sprint(n)
		}
		err = reg.Register(reservation{prometheus.NewDesc(namespace+"_"+subject, "", nil, prometheus.Labels{"label": label})})
		if _, taken := errors.AsType[prometheus.AlreadyRegisteredError](err); !taken {
			return label, err
		}
		if name != "" {
			return "", fmt.Errorf("another is named %q", name)
		}
	}
}

type reservation struct{ desc *prometheus.Desc }

func (r reservation) Describe(ch chan<- *prometheus.Desc) { ch <- r.desc }
func (reservation) Collect(chan<- prometheus.Metric)      {}

// collectors makes one collector of many. It describes nothing, because a
// registry refuses a metric that has a label for one gate and not for another.
type collectors []prometheus.Collector

func (collectors) Describe(chan<- *prometheus.Desc) {}

func (cs collectors) Collect(ch chan<- prometheus.Metric) {
	for _, c := range cs {
		c.Collect(ch)
	}
}
