package report

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// A Target is an upper bound on something measured of the [Subject].
type Target struct {
	name   string
	bound  float64
	column bool // the value is in no other column, so it gets its own
	values func(Runs) []float64
	sum    func([]float64) float64
}

// Typically bounds the median of the runs.
func Typically(f Figure, bound float64) Target {
	return Target{name: string(f), bound: bound, values: subject(f), sum: Median}
}

// Always bounds the worst run.
func Always(f Figure, bound float64) Target {
	return Target{name: string(f) + ", worst run", bound: bound, values: subject(f), sum: slices.Max[[]float64]}
}

// Relative bounds the subject's figure as a multiple of the best peer's. The
// ratio is taken within each round, so that a slow minute of the machine hits
// both sides, and the median of the ratios is judged.
func Relative(name string, f Figure, bound float64, peers ...string) Target {
	ratios := func(runs Runs) []float64 {
		var ratios []float64
		for round, own := range runs.Values(Subject, f) {
			best := math.Inf(1)
			for _, peer := range peers {
				if values := runs.Values(peer, f); len(values) > 0 {
					best = min(best, values[round%len(values)])
				}
			}
			switch {
			case math.IsInf(best, 1):
				return nil
			case own == 0:
				ratios = append(ratios, 0)
			default:
				ratios = append(ratios, own/best)
			}
		}
		return ratios
	}
	return Target{name: name, bound: bound, column: true, values: ratios, sum: Median}
}

// Derived bounds the median of a value that is worked out from the figures of the
// subject and of one peer, round by round. It gets a column.
func Derived(name string, bound float64, peer string, of func(own, peer Run) float64) Target {
	values := func(runs Runs) (values []float64) {
		for round, own := range runs[Subject] {
			if others := runs[peer]; len(others) > 0 {
				values = append(values, of(own, others[round%len(others)]))
			}
		}
		return values
	}
	return Target{name: name, bound: bound, column: true, values: values, sum: Median}
}

// Verdicts returns a line for each case that the subject has been measured in, which
// says whether it met its targets.
func (t Table) Verdicts(results Results) string {
	var lines strings.Builder
	for _, c := range t.Cases {
		if runs := results[c.Name]; len(runs[Subject]) > 0 && len(c.Targets) > 0 {
			fmt.Fprintf(&lines, "%s: %s\n", c.Name, c.verdict(runs))
		}
	}
	return lines.String()
}

func (c Case) verdict(runs Runs) string {
	var missed, open []string
	for _, target := range c.Targets {
		values := target.values(runs)
		if len(values) == 0 {
			open = append(open, target.name)
		} else if got := target.sum(values); got > target.bound {
			missed = append(missed, fmt.Sprintf("%s %s > %s", target.name, Number(got), Number(target.bound)))
		}
	}
	switch {
	case missed != nil:
		return "missed: " + strings.Join(missed, "; ")
	case open != nil:
		return "not judged: " + strings.Join(open, "; ")
	}
	return "met"
}

func subject(f Figure) func(Runs) []float64 {
	return func(runs Runs) []float64 { return runs.Values(Subject, f) }
}
