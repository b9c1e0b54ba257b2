package upstream

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gatekeeper/gatekeeper/admission"
)

// rounds plays checks in round trips, with room for 16 creations. A lost resource
// is answered after ten of them. It returns the round in which the last survivor was
// confirmed, and how many lost resources went as free checks.
func rounds(t *testing.T, n int, kind func(i int) admission.Kind, lost func(i int) bool) (last, escaped int) {
	type flight struct {
		*Check
		lost, paced bool
		due         int
	}
	var (
		cs           Checks
		waiting, out []*flight
		creations    int
	)
	for i := range n {
		waiting = append(waiting, &flight{Check: cs.Join(kind(i), func() {}), lost: lost(i)})
	}
	for round := 1; len(waiting)+len(out) > 0; round++ {
		waiting = slices.DeleteFunc(waiting, func(f *flight) bool {
			if f.paced = f.Lane() == Paced; f.paced && creations == 16 {
				return false
			} else if f.paced {
				creations++
			}
			if f.due = round; f.lost {
				f.due += 10
			}
			if f.lost && f.Lane() == Free {
				escaped++
			}
			f.Start()
			out = append(out, f)
			return true
		})
		out = slices.DeleteFunc(out, func(f *flight) bool {
			switch {
			case f.due > round:
				return false
			case f.lost:
				f.End(Mismatched)
			default:
				f.End(Matched)
				last = round
			}
			if f.paced {
				creations--
			}
			return true
		})
	}
	if len(cs.kinds) != 0 || cs.Out() != 0 {
		t.Errorf("left behind: %d kinds and %d checks", len(cs.kinds), cs.Out())
	}
	return last, escaped
}

func TestChecksOpenForSurvivorsAndNotForLosses(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var (
		oneTable  = func(int) admission.Kind { return admission.Kind{Table: "t"} }
		ownTables = func(i int) admission.Kind { return admission.Kind{Table: fmt.Sprint(i)} }
		tenTables = func(i int) admission.Kind { return admission.Kind{Table: fmt.Sprint(i % 10)} }
		subquery  = func(i int) admission.Kind { return admission.Kind{Table: fmt.Sprint(i), Subquery: i%10 == 0} }
		none      = func(int) bool { return false }
		tenth     = func(i int) bool { return i%10 == 0 }
		oneIn     = func(n int) func(int) bool { return func(int) bool { return random.IntN(n) == 0 } }
	)
	tests := map[string]struct {
		n               int
		kind            func(int) admission.Kind
		lost            func(int) bool
		rounds, escapes int
	}{
		"all survived":               {2000, oneTable, none, 4, 0},
		"ten times as many":          {20_000, oneTable, none, 5, 0},
		"each in a table of its own": {20_000, ownTables, none, 5, 0},
		"one table is lost":          {2000, tenTables, tenth, 4, 1},
		"subqueries are lost":        {2000, subquery, tenth, 3, 0},
		"all are lost":               {2000, tenTables, oneIn(1), 0, 0},
		"one in a hundred is lost":   {2000, oneTable, oneIn(100), 100, 30},
	}
	for name, tt := range tests {
		if last, escaped := rounds(t, tt.n, tt.kind, tt.lost); last > tt.rounds || escaped > tt.escapes {
			t.Errorf("%s: %d rounds and %d escapes, want at most %d and %d", name, last, escaped, tt.rounds, tt.escapes)
		}
	}
}

func TestMatchesWithNoBacklogPayForNoHerd(t *testing.T) {
	var cs Checks
	join := func() *Check { return cs.Join(admission.Kind{Table: "t"}, func() {}) }
	steady := join()
	for range 1000 {
		next := join()
		next.Start()
		steady.End(Matched)
		steady = next
	}
	free := 0
	for range 1000 {
		if join().Lane() == Free {
			free++
		}
	}
	if free > 2*Growth {
		t.Errorf("%d checks of a herd went free, want at most %d", free, 2*Growth)
	}
}
