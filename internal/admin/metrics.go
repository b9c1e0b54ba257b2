package admin

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/gatekeeper/gatekeeper/internal/fleet"
	"github.com/gatekeeper/gatekeeper/telemetry"
)

var (
	fleetConnectedDesc = prometheus.NewDesc("gatekeeper_fleet_connected",
		"1 while the fleet's database answers; 0 while this gate serves on a conservative share.", nil, nil)
	fleetReplicasDesc = prometheus.NewDesc("gatekeeper_fleet_replicas",
		"Replicas that hold a lease, as this gate last saw them.", nil, nil)
	fleetFailuresDesc = prometheus.NewDesc("gatekeeper_fleet_failures_total",
		"Rounds with the fleet's database that failed.", nil, nil)
)

func (s *Server) metrics() http.Handler {
	own := prometheus.NewRegistry()
	for _, shard := range s.shards {
		reg := telemetry.ForUpstream(own, shard.Name)
		reg.MustRegister(shard.monitor)
		if shard.Fleet != nil {
			reg.MustRegister(fleetCollector(shard.Fleet))
		}
	}
	// One collector's failure must not hide the gate's other metrics.
	return promhttp.HandlerFor(prometheus.Gatherers{s.opts.Gatherer, own}, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

func fleetCollector(status func() fleet.Status) prometheus.CollectorFunc {
	return func(ch chan<- prometheus.Metric) {
		var (
			s                   = status()
			connected, replicas float64
		)
		if s.Connected {
			connected = 1
		}
		for _, r := range s.Replicas {
			if !r.Lost {
				replicas++
			}
		}
		ch <- prometheus.MustNewConstMetric(fleetConnectedDesc, prometheus.GaugeValue, connected)
		ch <- prometheus.MustNewConstMetric(fleetReplicasDesc, prometheus.GaugeValue, replicas)
		ch <- prometheus.MustNewConstMetric(fleetFailuresDesc, prometheus.CounterValue, float64(s.Failures))
	}
}
