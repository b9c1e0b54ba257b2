// Package share measures what a proxy saves the upstream by sharing and keeping
// answers, and what that costs it and its clients.
package share

import (
	"context"
	_ "embed"
	"time"

	"github.com/gatekeeper/gatekeeper/bench/internal/peer"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
	"github.com/gatekeeper/gatekeeper/internal/sim"
)

const (
	requests     report.Figure = "Upstream requests"
	downloads    report.Figure = "Snapshots sent"
	downloadsPer report.Figure = "For each shape and handle"
	steadyLag    report.Figure = "Lag p99 before, ms"
	lag          report.Figure = "Lag p99 in all, ms"
	behind       report.Figure = "Clients behind"
	cpu          report.Figure = "CPU, s"
	cpuEach      report.Figure = "CPU an answer, µs"

	memory      report.Figure = "Memory, MiB"
	memoryPlain report.Figure = "Without sharing, MiB"
	memoryShare report.Figure = "Difference / CACHE_SIZE"
)

// Light is the case whose trials leave the machine idle enough to run side by side.
const Light = "busy"

//go:embed nginx.conf
var nginxConf string

var workloads = map[string]workload{
	Light: {
		clients: 600, shapes: 6, writes: 6, snapshot: sim.Snapshot{Time: 250 * time.Millisecond, Bytes: 64 << 10},
		joining: 10 * time.Second, after: 15 * time.Second,
	},
	"skewed": {
		clients: 20_000, shapes: 2000, skewed: true, writes: 100, snapshot: sim.Snapshot{Time: 20 * time.Millisecond, Bytes: 4 << 10},
		joining: 15 * time.Second, after: 25 * time.Second, http2: true,
	},
}

// stalledShapes is over how many shapes the stalled clients of each case are spread.
var stalledShapes = map[string]int{"stalled-one": 1, "stalled-many": stalledClients}

// Tables returns the layout of the results.
func Tables() []report.Table {
	caches := []string{peer.Nginx, peer.Varnish}
	beside := func(name string, snapshots report.Target) report.Case {
		return report.Case{Name: name, Peers: append([]string{peer.Gatekeeper}, caches...), Targets: []report.Target{
			report.Relative("Requests / best", requests, 0.5, caches...),
			snapshots,
			report.Relative("Lag / best", lag, 0.25, caches...),
			report.Relative("CPU / best", cpu, 1, caches...),
			report.Always(behind, 0),
		}}
	}
	stalled := func(name string) report.Case {
		return report.Case{Name: name, Peers: []string{peer.Gatekeeper}, Targets: []report.Target{report.Always(memoryShare, 1)}}
	}
	return []report.Table{
		{
			Name:    "sharing",
			Columns: []report.Figure{requests, downloads, downloadsPer, steadyLag, lag, behind, cpu, cpuEach},
			Cases: []report.Case{
				beside(Light, report.Relative("Snapshots / best", downloads, 0.1, caches...)),
				// A tenth of a peer's would be less than one for each shape and handle.
				beside("skewed", report.Always(downloadsPer, 1.1)),
			},
		},
		{
			Name:    "stalled",
			Columns: []report.Figure{memory, memoryPlain, memoryShare},
			Cases:   []report.Case{stalled("stalled-one"), stalled("stalled-many")},
		},
	}
}

// Play runs a case once through the named peer.
func Play(ctx context.Context, name, through string, opts peer.Options) (report.Run, error) {
	if shapes, ok := stalledShapes[name]; ok {
		return playStalled(ctx, shapes, opts)
	}
	return workloads[name].play(ctx, through, opts)
}

// configure sets the named peer up as a cache.
func configure(name string, opts peer.Options, http2 bool) peer.Options {
	opts.Collapse = true
	switch name {
	case peer.Nginx:
		opts.Config = `{{define "protocol"}}{{end}}` + nginxConf
		if http2 {
			opts.Config = `{{define "protocol"}} http2{{end}}` + nginxConf
		}
	case peer.Varnish:
		// A poll that is parked upstream takes two threads.
		opts.Args = []string{
			"-s", "malloc,256m", "-p", "feature=+http2", "-p", "thread_pool_max=16000", "-p", "thread_pool_min=500",
			"-p", "thread_queue_limit=40000",
		}
	}
	return opts
}
