// Package harm plays the simulator's harm scenarios over real sockets, through
// gatekeeper, HAProxy and no proxy.
package harm

import (
	"fmt"
	"slices"
	"time"

	"github.com/gatekeeper/gatekeeper/bench/internal/peer"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
	scenario "github.com/gatekeeper/gatekeeper/internal/sim/harm"
)

const (
	meanSync    report.Figure = "Mean time to sync, s"
	p99Sync     report.Figure = "p99, s"
	errorsSeen  report.Figure = "Client errors"
	lost        report.Figure = "Clients lost"
	recovery    report.Figure = "Last client back, s"
	escaped     report.Figure = "Escaped creations"
	peakPending report.Figure = "Peak pending"
	failed      report.Figure = "Failed snapshots"
	refetches   report.Figure = "Refetches a client"
	epochs      report.Figure = "Epochs"
)

const (
	near = 0
	mid  = 50 * time.Millisecond
	far  = 250 * time.Millisecond
)

// A Case is a scenario at a distance from the upstream.
type Case struct {
	report.Case
	table     string
	scenario  scenario.Scenario
	roundTrip time.Duration
}

// Named returns the case of that name. There must be one.
func Named(name string) Case {
	all := cases()
	return all[slices.IndexFunc(all, func(c Case) bool { return c.Name == name })]
}

// cases has every kind of event at 50 ms, and those at other distances in which
// the distance counts most. The tests in virtual time play all at all three.
func cases() (all []Case) {
	add := func(table, name string, roundTrips ...time.Duration) {
		for _, roundTrip := range roundTrips {
			c := Case{table: table, scenario: scenario.Named(name, 1), roundTrip: roundTrip}
			c.Name = fmt.Sprintf("%s-%dms", name, roundTrip.Milliseconds())
			c.Peers, c.Targets = []string{peer.Gatekeeper, peer.Direct, peer.HAProxyReplay}, c.targets()
			all = append(all, c)
		}
	}
	add("spared", "start", mid)
	add("spared", "blip", near, mid, far)
	for _, name := range []string{"cuts", "subqueries", "hanging", "failing", "read-only", "successor", "router-404", "downloads"} {
		add("spared", name, mid)
	}
	add("escapes", "bounce", mid)
	add("escapes", "silent", far)
	add("instances", "overlap", mid)
	add("instances", "sticky", mid)
	return all
}

func (c Case) targets() []report.Target {
	switch c.table {
	case "escapes":
		bound := scenario.MayEscape(c.scenario, c.roundTrip)
		return []report.Target{report.Always(escaped, float64(bound)), report.Always(failed, 0), report.Always(lost, 0)}
	case "instances":
		return []report.Target{report.Always(refetches, 1.3), report.Always(lost, 0)}
	}
	ofAllowance := report.Derived("Mean / allowance", 1, peer.Direct, func(own, direct report.Run) float64 {
		var reference time.Duration // Clients that gave up are no measure.
		if direct.Figures[lost] == 0 {
			reference = time.Duration(direct.Figures[meanSync] * float64(time.Second))
		}
		return own.Figures[meanSync] / scenario.Allowance(reference, c.roundTrip).Seconds()
	})
	return []report.Target{ofAllowance, report.Always(errorsSeen, 0), report.Always(lost, 0)}
}

// Weight is how many ordinary trials this one counts as when they share a machine.
func (c Case) Weight() int64 {
	shapes := 0
	for _, g := range c.scenario.Groups {
		shapes += len(g.Shapes)
	}
	return int64(1 + shapes/1200)
}

// Tables returns the layout of the results.
func Tables() []report.Table {
	tables := []report.Table{
		{Name: "spared", Columns: []report.Figure{meanSync, p99Sync, errorsSeen, lost}},
		{Name: "escapes", Columns: []report.Figure{escaped, peakPending, failed, recovery, lost}},
		{Name: "instances", Columns: []report.Figure{refetches, lost, epochs}},
	}
	for _, c := range cases() {
		table := &tables[slices.IndexFunc(tables, func(t report.Table) bool { return t.Name == c.table })]
		table.Cases = append(table.Cases, c.Case)
	}
	return tables
}
