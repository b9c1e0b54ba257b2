package admission

import (
	"fmt"
	"testing"
	"time"
)

func TestMeanWaitIsNearTheIdeal(t *testing.T) {
	tests := []struct {
		name   string
		mix    mix
		within float64 // of the ideal, which knows each task's cost beforehand
	}{
		{"unequal tables, some popular", mix{tasks: 1200, tables: 12, from: 50 * ms, to: 3000 * ms, popular: 100, noise: 0.1}, 1.3},
		{"equal tables, some popular", mix{tasks: 1200, tables: 3, from: 300 * ms, popular: 50}, 1.15},
		{"a table for each task", mix{tasks: 1200, from: 300 * ms, popular: 50}, 1.15},
		{"many tables", mix{tasks: 2000, tables: 60, from: 10 * ms, to: 1000 * ms, noise: 0.2}, 1.35},
		{"ten tasks a client", mix{tasks: 1600, tables: 10, from: 250 * ms, each: 10}, 1.1},
		{"ten unequal tasks a client", mix{tasks: 1600, tables: 10, from: 30 * ms, to: 1000 * ms, each: 10, noise: 0.1}, 1.15},
		{"three tasks a client, from seven tables", mix{tasks: 1500, tables: 7, from: 30 * ms, to: 1000 * ms, each: 3, noise: 0.1}, 1.2},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			for seed := range uint64(2) {
				h := herd{tasks: tt.mix.draw(seed), pool: 16}
				out := play(t, h)
				if got := float64(out.mean('c')) / float64(h.ideal()); got > tt.within || out.ratio > 1.07 {
					t.Errorf("the mean is %.2f of the ideal and the whole %.2f of the floor, want at most %v and 1.07", got, out.ratio, tt.within)
				}
			}
		})
	}
}

// tasks returns n tasks of a table, each with a client named after the table.
func tasks(n int, model task) []task {
	all := make([]task, n)
	for i := range all {
		all[i] = model
		all[i].clients = []string{fmt.Sprint(model.table, i)}
	}
	return all
}

func TestOneAddressStillGetsItsCheapJobsFirst(t *testing.T) {
	all := append(tasks(100, task{table: "dear", work: 2 * time.Second}), tasks(400, task{table: "cheap", work: 50 * ms})...)
	for i := range all {
		all[i].clients = []string{"office"}
	}
	if got := play(t, herd{tasks: all, pool: 16}).tables["cheap"]; got > 4*time.Second {
		t.Errorf("the cheap table is done after %v, want at most 4s", got)
	}
}

func TestUrgentAndSmallJobsPassABacklog(t *testing.T) {
	giants := tasks(64, task{table: "giant", work: 6 * time.Second})
	small := tasks(30, task{table: "small", work: 50 * ms, after: 100 * ms})
	tests := []struct {
		name   string
		herd   herd
		within time.Duration
	}{
		{"by priority", herd{tasks: append(tasks(600, task{table: "other", work: 250 * ms}),
			tasks(20, task{table: "small", work: 250 * ms, priority: High, after: 100 * ms})...)}, time.Second},
		{"by cost", herd{tasks: append(giants, small...)}, 6500 * ms},
		{"by a table's limit", herd{tasks: append(giants, small...), limits: map[string]int{"giant": 12}}, 500 * ms},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			tt.herd.pool = 16
			if got := play(t, tt.herd).tables["small"]; got > tt.within {
				t.Errorf("done after %v, want at most %v", got, tt.within)
			}
		})
	}
}
