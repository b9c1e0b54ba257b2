// Package herd measures how a simulated Electric and its clients come through a
// fault, with and without a proxy between them.
package herd

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/bench/internal/peer"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
	"github.com/gatekeeper/gatekeeper/internal/sim"
)

const (
	overFloor   report.Figure = "Time / floor"
	failed      report.Figure = "Failed snapshots"
	errorsSeen  report.Figure = "Client errors"
	leftBehind  report.Figure = "Clients left behind"
	peakPending report.Figure = "Peak pending"
	peakLimit   report.Figure = "Peak adaptive limit"
	overLimit   report.Figure = "Pending / limit"
	newcomerP99 report.Figure = "Newcomer p99, ms"
	epochs      report.Figure = "Epochs"

	parkedAgain report.Figure = "Parked again after, s"
	reconnects  report.Figure = "Upstream connections replaced"
	refetches   report.Figure = "Refetches"

	longestRetry  report.Figure = "Longest Retry-After, s"
	busiestSecond report.Figure = "Busiest second, %"
	refusals      report.Figure = "Refusals"

	retryGrowth     report.Figure = "Retries, ×"
	upstreamGrowth  report.Figure = "Upstream requests, ×"
	upstreamTotal   report.Figure = "Upstream requests"
	waiterGrowth    report.Figure = "Waiters, ×"
	goroutineGrowth report.Figure = "Goroutines, ×"
)

type figures = map[report.Figure]float64

// A Scenario is one fault under one load, and what gatekeeper is to reach in it.
type Scenario struct {
	report.Case
	table string
	play  func(*trial, context.Context) (report.Run, error)

	shapes    int // each with one live client
	popular   int // of those, with 50 clients instead
	pool      int // default 16
	snapshot  func(shape int) time.Duration
	balancer  bool               // a load balancer stands in front of Electric
	settings  []string           // gatekeeper's
	cold      bool               // the fault comes a second after the proxy's start
	loseEvery int                // only each nth shape is lost; default all
	lose      func(*trial) error // returns once the upstream is back
	newcomers bool               // clients keep joining shapes that are ready
	cut       bool               // one answer is cut when a third have recovered
}

// Headline is the scenario that the chart shows.
const Headline = "1600x250ms"

// Weight is how many ordinary trials this one counts as when they share a
// machine. The bursts of its neighbours must not pass for gatekeeper's delay.
func (s Scenario) Weight(through string) int64 {
	switch {
	case s.shapes > 4000:
		return 8
	case s.newcomers && through == peer.Gatekeeper:
		return 4
	}
	return 1
}

func each(d time.Duration) func(int) time.Duration { return func(int) time.Duration { return d } }

// mixed makes one snapshot in five slow.
func mixed(shape int) time.Duration {
	if shape%5 == 0 {
		return 1500 * time.Millisecond
	}
	return 50 * time.Millisecond
}

// snapshotOf returns the cost of one of [sim.Tables].
func (s Scenario) snapshotOf(shape sim.Shape) sim.Snapshot {
	n, _ := strconv.Atoi(strings.TrimPrefix(shape.Table, "t"))
	return sim.Snapshot{Time: s.snapshot(n), Bytes: 2 << 10}
}

func others() []string { return []string{peer.Direct, peer.Nginx, peer.HAProxy, peer.HAProxyReplay} }

// as names the scenario and files it in a table.
func (s Scenario) as(table, name string, targets ...report.Target) Scenario {
	s.table, s.Name, s.Targets = table, name, targets
	s.pool, s.loseEvery = cmp.Or(s.pool, 16), cmp.Or(s.loseEvery, 1)
	if s.Peers == nil {
		s.Peers = append([]string{peer.Gatekeeper}, others()...)
	}
	if s.snapshot == nil {
		s.snapshot = each(250 * time.Millisecond)
	}
	return s
}

// Scenarios returns every scenario, in the order of the tables.
func Scenarios() []Scenario { return slices.Concat(redeploys(), losses(), disturbances()) }

// Named returns the scenario of that name. There must be one.
func Named(name string) Scenario {
	all := Scenarios()
	return all[slices.IndexFunc(all, func(s Scenario) bool { return s.Name == name })]
}

func redeploys() []Scenario {
	redeploy := func(shapes, pool int, snapshot func(int) time.Duration) Scenario {
		return Scenario{play: (*trial).recovery, lose: (*trial).redeploy, newcomers: true, shapes: shapes, pool: pool, snapshot: snapshot}
	}
	sound := []report.Target{report.Always(failed, 0), report.Always(leftBehind, 0), report.Typically(newcomerP99, 50)}
	within := func(bound float64) []report.Target {
		return append([]report.Target{report.Typically(overFloor, bound)}, sound...)
	}
	fewerErrors := report.Relative("Errors / best peer", errorsSeen, 0.25, others()...)
	best := append(within(1.05), report.Always(overFloor, 1.10), fewerErrors)

	mix := redeploy(1200, 16, mixed)
	mix.popular = 40
	cut := redeploy(1600, 16, each(250*time.Millisecond))
	cut.cut, cut.Peers = true, []string{peer.Gatekeeper}
	return []Scenario{
		redeploy(1600, 16, each(250*time.Millisecond)).as("redeploy", Headline, best...),
		redeploy(400, 16, each(1500*time.Millisecond)).as("redeploy", "400x1.5s", best...),
		redeploy(8000, 16, each(50*time.Millisecond)).as("redeploy", "8000x50ms", best...),
		mix.as("redeploy", "mixed", best...),
		redeploy(2400, 96, each(time.Second)).as("pools", "pool96-1s", within(1.15)...),
		redeploy(160, 16, each(3*time.Second)).as("pools", "pool16-3s", within(1.15)...),
		redeploy(960, 96, each(3*time.Second)).as("pools", "pool96-3s", within(1.4)...),
		cut.as("cut", "cut", append(sound, report.Always(epochs, 0))...),
	}
}

// losses lose shapes in ways that no failed dial gives away.
func losses() []Scenario {
	targets := []report.Target{report.Always(failed, 0), report.Always(leftBehind, 0), report.Always(overLimit, 2)}
	var scenarios []Scenario
	for _, way := range []struct {
		name string
		lose func(*trial) error
	}{{"switch", (*trial).switchBackend}, {"closed", (*trial).closeConnections}, {"migration", (*trial).migrate}} {
		all := Scenario{play: (*trial).recovery, lose: way.lose, balancer: way.name == "switch", shapes: 1600}
		cold, tenth := all, all
		cold.cold, cold.Peers = true, []string{peer.Gatekeeper}
		tenth.shapes, tenth.loseEvery, tenth.snapshot, tenth.Peers = 4000, 10, each(time.Second), []string{peer.Gatekeeper, peer.Direct}
		scenarios = append(scenarios,
			all.as("losses", way.name, targets...),
			cold.as("losses", way.name+"-cold", targets...),
			tenth.as("losses", way.name+"-tenth", targets...))
	}
	return scenarios
}

func disturbances() []Scenario {
	unnoticed := []report.Target{report.Always(errorsSeen, 0), report.Typically(parkedAgain, 2)}
	spread := Scenario{settings: []string{"MAX_WAIT=0s"}, Case: report.Case{Peers: []string{peer.Gatekeeper}}}
	short, long := spread, spread
	short.play, long.play = burst(time.Second), burst(20*time.Second)
	return []Scenario{
		Scenario{play: (*trial).outage, shapes: 2000}.as("outage", "outage", unnoticed...),
		Scenario{play: (*trial).outage, shapes: 2000, balancer: true}.as("outage", "outage-balancer", unnoticed...),
		Scenario{play: (*trial).churn, shapes: 1000, Case: spread.Case}.
			as("healthy", "healthy", report.Always(epochs, 0), report.Always(errorsSeen, 0)),
		short.as("spread", "backlog-1s", report.Always(longestRetry, 6)),
		long.as("spread", "backlog-20s", report.Always(longestRetry, 25), report.Always(busiestSecond, 12)),
		Scenario{play: (*trial).frozen}.as("frozen", "frozen",
			report.Always(upstreamGrowth, 1.1), report.Always(waiterGrowth, 1.1), report.Always(goroutineGrowth, 1.1)),
	}
}

// Tables returns the layout of the results.
func Tables() []report.Table {
	recovery := []report.Figure{overFloor, failed, errorsSeen, newcomerP99}
	tables := []report.Table{
		{Name: "redeploy", Columns: recovery},
		{Name: "pools", Columns: append(recovery, peakPending)},
		{Name: "cut", Columns: append(recovery, epochs)},
		{Name: "losses", Columns: []report.Figure{overFloor, failed, errorsSeen, peakPending, peakLimit}},
		{Name: "outage", Columns: []report.Figure{parkedAgain, errorsSeen}},
		{Name: "healthy", Columns: []report.Figure{epochs, errorsSeen, reconnects, refetches}},
		{Name: "spread", Columns: []report.Figure{longestRetry, busiestSecond, refusals}},
		{Name: "frozen", Columns: []report.Figure{upstreamTotal, retryGrowth, upstreamGrowth, waiterGrowth, goroutineGrowth}},
	}
	for i, table := range tables {
		for _, s := range Scenarios() {
			if s.table == table.Name {
				tables[i].Cases = append(tables[i].Cases, s.Case)
			}
		}
	}
	return tables
}
