package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/gatekeeper/gatekeeper/collapse"
)

// InstrumentCollapser registers the collapser's metrics with reg.
func InstrumentCollapser(c *collapse.Collapser, reg prometheus.Registerer) error {
	gauge := func(name, help string, value func(collapse.Stats) int64) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Namespace: namespace, Name: name, Help: help},
			func() float64 { return float64(value(c.Stats())) })
	}
	counter := func(name, help string, value func(collapse.Stats) uint64) prometheus.Collector {
		return prometheus.NewCounterFunc(prometheus.CounterOpts{Namespace: namespace, Name: name, Help: help},
			func() float64 { return float64(value(c.Stats())) })
	}
	return register(reg, "collapser",
		gauge("collapse_followers", "Polls and downloads that are waiting on another's upstream request.",
			func(s collapse.Stats) int64 { return int64(s.Followers) }),
		gauge("collapse_apart_polls", "Upstream polls that one request header keeps from sharing an answer.",
			func(s collapse.Stats) int64 { return int64(s.Apart.Polls) }),
		counter("collapse_shared_total", "Polls and downloads answered from another's upstream request.",
			func(s collapse.Stats) uint64 { return s.Shared }),
		counter("collapse_saved_requests_total", "Upstream requests saved by shared and by kept answers.",
			func(s collapse.Stats) uint64 { return s.Shared + s.Hits }),
		counter("collapse_saved_bytes_total", "Body bytes sent from shared and from kept answers.",
			func(s collapse.Stats) uint64 { return s.SavedBytes }),
		counter("cache_hits_total", "Requests given a kept answer.",
			func(s collapse.Stats) uint64 { return s.Hits }),
		counter("cache_misses_total", "Polls and downloads passed on to the upstream.",
			func(s collapse.Stats) uint64 { return s.Misses }),
		gauge("cache_entries", "Answers that are kept.",
			func(s collapse.Stats) int64 { return int64(s.Entries) }),
		gauge("cache_bytes", "Memory taken by answers that are kept, in flight or still being read.",
			func(s collapse.Stats) int64 { return s.Bytes }),
		gauge("cache_limit_bytes", "The bound on gatekeeper_cache_bytes, and 0 if nothing is kept.",
			func(s collapse.Stats) int64 { return s.CacheSize }),
	)
}
