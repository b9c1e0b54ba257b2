// Package order measures who is back first when shapes must be created: the time
// that the mean user, and not only the last, is out of sync.
package order

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gatekeeper/gatekeeper/bench/internal/peer"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
	"github.com/gatekeeper/gatekeeper/internal/sim"
)

const (
	mean        report.Figure = "Mean, s"
	overIdeal   report.Figure = "Mean / ideal"
	last        report.Figure = "Last, s"
	overFloor   report.Figure = "Last / floor"
	overBound   report.Figure = "Last less the longest snapshot / floor"
	failed      report.Figure = "Failed snapshots"
	errorsSeen  report.Figure = "Client errors"
	peakPending report.Figure = "Peak pending"
)

// Headline is the scenario that the chart shows.
const Headline = "popular"

const ms = time.Millisecond

// A Scenario is one workload on one database, and what gatekeeper is to reach in it.
type Scenario struct {
	report.Case
	table string

	draw func(*rand.Rand) workload
	// fresh users subscribe. Otherwise they are in sync until a redeploy.
	fresh     bool
	pool      int // default 16
	cores     int // if set, snapshots share them
	roundTrip time.Duration
	limits    map[string]int // of tables
	// rows, if set, gives the tables of a real PostgreSQL, which makes the snapshots.
	rows map[string]int
}

// Real reports whether the scenario needs PostgreSQL, and the machine to itself.
func (s Scenario) Real() bool { return s.rows != nil }

// as names the scenario and files it in a table. No snapshot may ever fail.
func (s Scenario) as(table, name string, targets ...report.Target) Scenario {
	s.table, s.pool = table, cmp.Or(s.pool, 16)
	s.Case = report.Case{
		Name: name, Peers: []string{peer.Gatekeeper, peer.HAProxyReplay},
		Targets: append(targets, report.Always(failed, 0)),
	}
	return s
}

// Scenarios returns every scenario, in the order of the tables.
func Scenarios() []Scenario { return slices.Concat(redeploys(), latecomers(), databases()) }

func uniform(name string, shapes int, each time.Duration) table {
	return table{name: name, shapes: shapes, cost: sim.Snapshot{Time: each}}
}

func redeploys() []Scenario {
	popular := mix{tables: spread(12, 1200, 50*ms, 3000*ms), popular: 100, most: 150, skew: 0.5}
	noisy := mix{tables: spread(30, 1500, 20*ms, 2000*ms), noise: 0.5, popular: 50, most: 400, skew: 1}
	users := mix{tables: spread(10, 1600, 250*ms, 250*ms), each: 10}
	unequal := mix{tables: spread(8, 1500, 40*ms, 1500*ms), noise: 0.3, each: 6}
	backlog := mix{tables: []table{uniform("todos", 544, 1000*ms)}}
	calm := report.Always(errorsSeen, 0)
	return []Scenario{
		Scenario{draw: popular.draw}.as("order", Headline, calm,
			report.Relative("Mean / HAProxy's", mean, 1.0/3, peer.HAProxyReplay), report.Typically(overBound, 1.05)),
		Scenario{draw: popular.draw, roundTrip: 50 * ms}.as("order", "popular-far", calm),
		Scenario{draw: noisy.draw}.as("order", "noisy", calm),
		Scenario{draw: users.draw}.as("order", "users", calm, report.Typically(overIdeal, 1.25)),
		Scenario{draw: unequal.draw}.as("order", "users-unequal", calm),
		Scenario{draw: backlog.draw}.as("order", "backlog", calm),
	}
}

func latecomers() []Scenario {
	behind := func(first, second table, late user) Scenario {
		return Scenario{fresh: true, draw: func(rng *rand.Rand) workload {
			w := mix{tables: []table{first}}.draw(rng)
			late.join = 500 * ms
			w.add(second, late)
			return w
		}}
	}
	giants, small := uniform("events", 64, 6000*ms), uniform("todos", 30, 50*ms)
	streaming := giants
	streaming.cost.FirstRow = 50 * ms
	limited, limitedStreaming := behind(giants, small, user{}), behind(streaming, small, user{})
	limited.limits = map[string]int{"events": 12}
	limitedStreaming.limits = limited.limits
	return []Scenario{
		behind(uniform("todos", 600, 250*ms), uniform("alerts", 20, 250*ms), user{urgent: true}).
			as("latecomers", "urgent", report.Typically(last, 1)),
		behind(giants, small, user{}).as("latecomers", "giant", report.Typically(last, 8)),
		limited.as("latecomers", "giant-limited", report.Typically(last, 1.5)),
		behind(streaming, small, user{}).as("latecomers", "streaming"),
		limitedStreaming.as("latecomers", "streaming-limited", report.Typically(last, 1.5)),
	}
}

func databases() []Scenario {
	equal := mix{tables: []table{uniform("todos", 800, 100*ms)}}
	unequal := mix{tables: spread(12, 800, 20*ms, 400*ms), noise: 0.3}

	rows := map[string]int{"t0": 10_000, "t1": 30_000, "t2": 100_000, "t3": 300_000, "t4": 1_000_000, "t5": 3_000_000}
	queries := mix{tables: spread(len(rows), 1000, ms, 300*ms), popular: 50, most: 50, skew: 0.5}
	return []Scenario{
		Scenario{draw: equal.draw, pool: 100, cores: 4}.as("cores", "cores", report.Typically(overFloor, 1.25)),
		Scenario{draw: unequal.draw, pool: 100, cores: 4}.as("cores", "cores-unequal"),
		Scenario{draw: queries.draw, rows: rows}.as("postgres", "postgres-16"),
		Scenario{draw: queries.draw, rows: rows, pool: 100}.as("postgres", "postgres-100"),
	}
}

// Tables returns the layout of the results.
func Tables() []report.Table {
	tables := []report.Table{
		{Name: "order", Columns: []report.Figure{mean, overIdeal, overFloor, failed, errorsSeen}},
		{Name: "latecomers", Columns: []report.Figure{last, failed, errorsSeen}},
		{Name: "cores", Columns: []report.Figure{overFloor, mean, peakPending, failed, errorsSeen}},
		{Name: "postgres", Columns: []report.Figure{mean, last, peakPending, failed, errorsSeen}},
	}
	for _, s := range Scenarios() {
		i := slices.IndexFunc(tables, func(t report.Table) bool { return t.Name == s.table })
		tables[i].Cases = append(tables[i].Cases, s.Case)
	}
	return tables
}

// Named returns the scenario of that name, which must exist.
func Named(name string) Scenario {
	all := Scenarios()
	return all[slices.IndexFunc(all, func(s Scenario) bool { return s.Name == name })]
}
