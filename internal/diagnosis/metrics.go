package diagnosis

import (
	"fmt"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	responsesDesc = prometheus.NewDesc("gatekeeper_responses_total",
		"Responses to clients by status class, from the upstream, the cache, a shared request or the gate.", []string{"status"}, nil)
	cutDesc = prometheus.NewDesc("gatekeeper_responses_cut_total",
		"Responses that broke off while their client was there.", nil, nil)
	failedDesc = prometheus.NewDesc("gatekeeper_requests_failed_total",
		"Requests that got an error, a broken body or no answer, but for the gate's refusals and 409s.", nil, nil)
	findingDesc = prometheus.NewDesc("gatekeeper_finding",
		"1 while the diagnosis finds this, as the dashboard and the status command show it.", []string{"finding", "level"}, nil)
)

// Describe implements [prometheus.Collector].
func (m *Monitor) Describe(ch chan<- *prometheus.Desc) { prometheus.DescribeByCollect(m, ch) }

// Collect implements [prometheus.Collector].
func (m *Monitor) Collect(ch chan<- prometheus.Metric) {
	a := m.opts.Traffic.totals()
	for i, n := range []int{a.Upgraded, a.OK, a.Redirected, a.ClientError, a.ServerError} {
		ch <- prometheus.MustNewConstMetric(responsesDesc, prometheus.CounterValue, float64(n), fmt.Sprint(i+1, "xx"))
	}
	ch <- prometheus.MustNewConstMetric(cutDesc, prometheus.CounterValue, float64(a.Cut))
	ch <- prometheus.MustNewConstMetric(failedDesc, prometheus.CounterValue, float64(a.Failed))

	findings := m.Latest().Findings
	for _, rule := range rules {
		var found float64
		if slices.ContainsFunc(findings, func(f Finding) bool { return f.Code == rule.code }) {
			found = 1
		}
		ch <- prometheus.MustNewConstMetric(findingDesc, prometheus.GaugeValue, found, string(rule.code), string(rule.level))
	}
}
