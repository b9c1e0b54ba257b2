// Package cost measures what a proxy spends on a request: CPU, memory and delay.
package cost

import (
	"context"

	"github.com/gatekeeper/gatekeeper/bench/internal/peer"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
)

const (
	cpuPerRequest report.Figure = "CPU a request, µs"
	perSecond     report.Figure = "Requests a second"
	spansEach     report.Figure = "Spans a request"
	memoryUsed    report.Figure = "Memory, MiB"

	memoryPerPoll report.Figure = "Memory a poll, KiB"
	memoryMiddle  report.Figure = "Peak in the middle third, MiB"
	memoryEnd     report.Figure = "Peak in the last third, MiB"
	growth        report.Figure = "Last / middle"

	delayP50         report.Figure = "Median delay, ms"
	delayP99         report.Figure = "p99 delay, ms"
	upstreamRequests report.Figure = "Upstream requests"
	permits          report.Figure = "Permits"
)

// A Case is one workload, and what gatekeeper is to reach on it.
type Case struct {
	report.Case
	table   string
	options peer.Options
	traced  bool
	once    bool // too long to repeat
	measure func(*trial, context.Context) (figures, error)
}

type figures = map[report.Figure]float64

// Cases returns every case, in the order of the tables.
func Cases() []Case {
	var (
		goPeers  = []string{peer.Traefik, peer.Caddy}
		carriers = []string{peer.Gatekeeper, peer.Traefik, peer.Caddy, peer.Nginx}
		everyone = []string{peer.Gatekeeper, peer.Traefik, peer.Caddy, peer.Nginx, peer.Varnish}
		wide     = load{table: "1k", connections: 64, query: wideQuery()}
		subset   = load{table: "1k", connections: 64, body: `{"where":"id = $1","params":{"1":"42"},"limit":50}`}
		large    = peer.Options{LargeBodies: true}
	)
	describe := func(name string, peers []string, targets ...report.Target) report.Case {
		return report.Case{Name: name, Peers: peers, Targets: targets}
	}
	cpu := func(bound float64, peers ...string) report.Target {
		return report.Relative("CPU / reference", cpuPerRequest, bound, peers...)
	}
	return []Case{
		{table: "cpu", measure: answered(smallRead), Case: describe("read-1k", everyone, cpu(0.5, goPeers...))},
		{table: "cpu", measure: answered(smallRead), traced: true,
			Case: describe("traced", []string{peer.Gatekeeper, peer.Traefik}, cpu(1, peer.Traefik))},
		{table: "cpu", measure: answered(wide), Case: describe("wide-query", carriers, cpu(1, goPeers...))},
		{table: "cpu", measure: answered(subset), Case: describe("post", carriers, cpu(1, goPeers...))},
		{table: "cpu", measure: answered(load{table: "1m", connections: 16}), options: large,
			Case: describe("read-1m", everyone, cpu(1, goPeers...))},
		// Sixteen bodies held whole would be 160 MiB.
		{table: "cpu", measure: answered(load{table: "10m", connections: 16}), options: large,
			Case: describe("read-10m", everyone, cpu(1, goPeers...), report.Always(memoryUsed, 80))},
		{table: "cpu", measure: (*trial).refusals, options: peer.Options{Settings: []string{"MAX_WAIT=0s"}},
			Case: describe("refusal", []string{peer.Gatekeeper, peer.NetHTTP}, cpu(1.2, peer.NetHTTP))},

		{table: "memory", measure: (*trial).parked,
			Case: describe("parked", carriers, report.Relative("Memory / reference", memoryPerPoll, 0.5, goPeers...))},
		{table: "hold", measure: (*trial).hold, once: true,
			Case: describe("hold", []string{peer.Gatekeeper, peer.Traefik},
				report.Always(growth, 1.05), report.Relative("Memory / reference", memoryEnd, 0.5, peer.Traefik))},

		{table: "delay", measure: (*trial).events,
			Case: describe("sse", carriers, report.Relative("Delay / reference", delayP50, 1, goPeers...))},
		{table: "delay", measure: (*trial).fanOut, options: peer.Options{Collapse: true},
			Case: describe("fan-out", []string{peer.Gatekeeper, peer.Nginx, peer.Varnish},
				report.Relative("Delay / reference", delayP99, 0.5, peer.Nginx, peer.Varnish),
				report.Always(upstreamRequests, 1), report.Always(permits, 1))},
	}
}

// Tables returns the layout of the results.
func Tables() []report.Table {
	tables := []report.Table{
		{Name: "cpu", Columns: []report.Figure{cpuPerRequest, perSecond, memoryUsed, spansEach}},
		{Name: "memory", Columns: []report.Figure{memoryPerPoll, memoryUsed}},
		{Name: "hold", Columns: []report.Figure{memoryMiddle, memoryEnd, growth, upstreamRequests}},
		{Name: "delay", Columns: []report.Figure{delayP50, delayP99, upstreamRequests, permits}},
	}
	for i, table := range tables {
		for _, c := range Cases() {
			if c.table == table.Name {
				tables[i].Cases = append(tables[i].Cases, c.Case)
			}
		}
	}
	return tables
}
