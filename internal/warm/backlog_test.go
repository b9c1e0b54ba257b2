package warm

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/store"
	"github.com/gatekeeper/gatekeeper/internal/testkit/pgtest"
)

func TestBacklogOrder(t *testing.T) {
	costs := func(a, b time.Duration) []admission.KindStats {
		return []admission.KindStats{{Kind: admission.Kind{Table: "a"}, Cost: a}, {Kind: admission.Kind{Table: "b"}, Cost: b}}
	}
	for _, tt := range []struct {
		name   string
		usage  [6]float64 // of three jobs of table a, then three of b
		tables admission.Tables
		costs  []admission.KindStats
		want   []int64
	}{
		{name: "equals in the order of the walk", costs: costs(1, 1), want: []int64{0, 1, 2, 3, 4, 5}},
		{name: "the most used", usage: [6]float64{2, 9, 4, 3, 1, 5}, costs: costs(1, 1), want: []int64{1, 5, 2, 3, 0, 4}},
		{name: "the cheapest, unless use outweighs it", usage: [6]float64{1, 1, 20}, costs: costs(10, 1), want: []int64{2, 3, 4, 5, 0, 1}},
		{name: "unmeasured kinds take turns", want: []int64{0, 3, 1, 4, 2, 5}},
		{
			name: "priority before all", usage: [6]float64{99, 99, 99}, costs: costs(1, 10), want: []int64{3, 4, 5, 0, 1, 2},
			tables: admission.Tables{Priorities: map[string]admission.Priority{"a": admission.Low}},
		},
		{
			name: "a table at its limit holds up no other", costs: costs(1, 1), want: []int64{0, 1, 3, 4, 5},
			tables: admission.Tables{Limits: map[string]int{"a": 1}},
		},
	} {
		b := newBacklog()
		for id, usage := range tt.usage {
			b.add(int64(id), admission.Kind{Table: "aaabbb"[id : id+1]}, usage)
		}
		b.start()
		b.learn(tt.tables, tt.costs)
		got, more := b.take(10)
		if !slices.Equal(got, tt.want) || more != (len(got) < 6) {
			t.Errorf("%s: got %v, %t, want %v", tt.name, got, more, tt.want)
		}
		b.done(got[0])
		if rest, more := b.take(10); len(got)+len(rest) != 6 || more {
			t.Errorf("%s: got %v next, want what was left", tt.name, rest)
		}
	}
}

func TestRunWarmsInTheOrderOfClients(t *testing.T) {
	pgtest.OnBoth(t, func(t *testing.T, url string) {
		// The walk comes to the giant table first, and its snapshots do not end.
		const workers = 4 // two for each permit
		var asked requestLog
		begun := make(chan struct{})
		begin := sync.OnceFunc(func() { close(begun) })
		note := func(r *http.Request) {
			asked.note(r)
			if len(asked.all()) >= workers {
				begin()
			}
		}
		_, server := listen(t, sim.Options{OnRequest: note, SnapshotOf: func(s sim.Shape) sim.Snapshot {
			if s.Table == "giant" {
				return sim.Snapshot{Time: time.Hour, FirstRow: time.Millisecond}
			}
			return sim.Snapshot{}
		}})
		st := openStore(t, url)
		var shapes []store.Shape
		for i, table := range strings.Fields(strings.Repeat("giant ", 100) + strings.Repeat("plain ", 20) + "popular urgent") {
			shapes = append(shapes, store.Shape{Definition: fmt.Sprint("table=", table, "&where=", i), UsedAt: time.Now().UnixMilli() - int64(i)})
		}
		shapes[120].Usage = 500
		must(t, st.Record(t.Context(), shapes))
		opts := options(t, st, server.URL, 2)
		must(t, opts.Gate.SetTables(admission.Tables{
			Priorities: map[string]admission.Priority{"urgent": admission.High},
			Limits:     map[string]int{"giant": 1},
		}))

		// The workers start together, and reach the upstream in any order. None takes
		// a second job until all four are there, or a slow one could be overtaken.
		gated := opts.Upstream
		opts.Upstream = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			gated.ServeHTTP(w, r)
			select {
			case <-begun:
			case <-r.Context().Done():
			}
		})

		background(t, func(ctx context.Context) { _, _ = New(opts).Run(ctx, func(Progress) {}) })
		await(t, "warmed", func() int { return summary(t, st).Warmed }, 22)
		// The walk has urgent and popular last.
		order := asked.all()
		if first := order[:workers]; !slices.Contains(first, "urgent") || !slices.Contains(first, "popular") || asked.count("giant") != 1 {
			t.Errorf("got %v, want urgent and popular among the first four, and one giant", order)
		}
	})
}
