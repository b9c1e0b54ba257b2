package warm

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	shapesDesc = prometheus.NewDesc("gatekeeper_warm_shapes",
		"Shapes recorded in the store.", nil, nil)
	pendingDesc = prometheus.NewDesc("gatekeeper_warm_jobs_pending",
		"Jobs of unfinished warming runs that are queued, running or waiting for a retry.", nil, nil)
	lastFinishedDesc = prometheus.NewDesc("gatekeeper_warm_last_finished_run_timestamp_seconds",
		"When a warming run last finished, or 0 if none has.", nil, nil)
	finishedDesc = prometheus.NewDesc("gatekeeper_warm_jobs_finished_total",
		"Warming jobs finished by all that use the store.", []string{"outcome"}, nil)
	storeUpDesc = prometheus.NewDesc("gatekeeper_warm_store_up",
		"Whether the store could be read.", nil, nil)
	unrecordedDesc = prometheus.NewDesc("gatekeeper_warm_unrecorded_total",
		"Requests served whose shape was not recorded.", []string{"reason"}, nil)
)

// Describe implements prometheus.Collector.
func (*Monitor) Describe(descs chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{shapesDesc, pendingDesc, lastFinishedDesc, finishedDesc, storeUpDesc, unrecordedDesc} {
		descs <- d
	}
}

// Collect implements prometheus.Collector. What comes from the store is left
// out while that is away, rather than failing the scrape.
func (m *Monitor) Collect(metrics chan<- prometheus.Metric) {
	gauge := func(d *prometheus.Desc, value float64) {
		metrics <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value)
	}
	counter := func(d *prometheus.Desc, label string, value float64) {
		metrics <- prometheus.MustNewConstMetric(d, prometheus.CounterValue, value, label)
	}
	counter(unrecordedDesc, "ineligible", float64(m.recorder.ineligible.Load()))
	counter(unrecordedDesc, "full", float64(m.recorder.full.Load()))

	sum, err := m.read(context.Background())
	if err != nil {
		gauge(storeUpDesc, 0)
		return
	}
	gauge(storeUpDesc, 1)
	gauge(shapesDesc, float64(sum.Shapes))
	gauge(pendingDesc, float64(sum.Pending))
	gauge(lastFinishedDesc, float64(max(sum.LastFinished.Unix(), 0)))
	counter(finishedDesc, "warmed", float64(sum.Warmed))
	counter(finishedDesc, "failed", float64(sum.Failed))
}
