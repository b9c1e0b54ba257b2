// Package scale takes a large crowd of HTTP/2 clients through a redeploy or a switch
// on one replica, and measures what that costs the gate.
package scale

import (
	"context"
	"time"

	"github.com/gatekeeper/gatekeeper/bench/internal/peer"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
	"github.com/gatekeeper/gatekeeper/internal/sim"
)

const (
	peakMemory   report.Figure = "Peak memory, MiB"
	parkedMemory report.Figure = "Memory before, MiB"
	created      report.Figure = "Shapes created / floor"
	overFloor    report.Figure = "Time / floor"
	cpuPerClient report.Figure = "CPU a client, ms"
	requestsEach report.Figure = "Requests a client"
	errorsSeen   report.Figure = "Errors"
	failed       report.Figure = "Failed snapshots"
	leftBehind   report.Figure = "Left behind"
)

// Electric's default pool, and a snapshot as in the other benchmarks.
const (
	pool     = 16
	snapshot = 100 * time.Millisecond
)

// A scenario is a crowd, and what befalls it.
type scenario struct {
	name            string
	clients, shapes int
	// event makes every client load its shape anew. It returns once that is under
	// way, with the instance that must create the shapes.
	event func(*trial, context.Context) (*sim.Electric, error)
}

func scenarios() []scenario {
	return []scenario{
		{"redeploy-10k", 10_000, 1000, (*trial).redeploy},
		{"switch-10k", 10_000, 1000, (*trial).switchOver},
		{"redeploy-100k", 100_000, 10_000, (*trial).redeploy},
		{"switch-100k", 100_000, 10_000, (*trial).switchOver},
	}
}

// floor is the time that the database needs to create every shape.
func (s scenario) floor() time.Duration { return time.Duration(s.shapes) * snapshot / pool }

// audience returns how many clients follow each shape: one at least, and of the rest
// a share that falls with the shape's rank, as popularity does.
func (s scenario) audience() []int {
	var total float64
	for rank := range s.shapes {
		total += 1 / float64(rank+1)
	}
	counts, left := make([]int, s.shapes), s.clients
	for rank := range counts {
		counts[rank] = 1 + int(float64(s.clients-s.shapes)/total/float64(rank+1))
		left -= counts[rank]
	}
	for rank := range left {
		counts[rank]++
	}
	return counts
}

// Tables returns the layout of the results.
func Tables() []report.Table {
	table := report.Table{
		Name:    "scale",
		Columns: []report.Figure{peakMemory, parkedMemory, created, overFloor, cpuPerClient, requestsEach, errorsSeen, failed, leftBehind},
	}
	for _, s := range scenarios() {
		table.Cases = append(table.Cases, report.Case{Name: s.name, Peers: []string{peer.Gatekeeper}, Targets: []report.Target{
			report.Always(peakMemory, 2048), report.Typically(overFloor, 1.1), report.Always(leftBehind, 0),
		}})
	}
	return []report.Table{table}
}
