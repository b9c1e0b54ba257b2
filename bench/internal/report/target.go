package report

import (
	"math"
	"slices"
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

func subject(f Figure) func(Runs) []float64 {
	return func(runs Runs) []float64 { return runs.Values(Subject, f) }
}
