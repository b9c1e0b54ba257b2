// Package report turns measurements into Markdown tables, judges them against
// their targets, and keeps both in the docs.
package report

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"math"
	"os"
	"slices"
)

// Subject is the peer that targets apply to.
const Subject = "gatekeeper"

// A Figure names one measured quantity, with its unit. It heads a column.
type Figure string

// A Run is one measurement of one peer.
type Run struct {
	Figures map[Figure]float64 `json:"figures"`
	// Curve holds the seconds by which each further hundredth of the clients had
	// recovered.
	Curve []float64 `json:"curve,omitempty"`
}

// Runs holds the measurements of one case, by peer. Equal indexes are one round.
type Runs map[string][]Run

// Results holds the measurements of every case, by its name.
type Results map[string]Runs

// Load reads what [Results.Save] wrote. A missing file holds no results.
func Load(path string) (Results, error) {
	results := make(Results)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return results, nil
	}
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(data, &results)
	return results, err
}

// Save writes the results as JSON.
func (r Results) Save(path string) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o644)
}

// Add appends a run.
func (r Results) Add(name, peer string, run Run) {
	if r[name] == nil {
		r[name] = make(Runs)
	}
	r[name][peer] = append(r[name][peer], run)
}

// Values returns a peer's figure from each run that has it.
func (r Runs) Values(peer string, f Figure) []float64 {
	var values []float64
	for _, run := range r[peer] {
		if v, ok := run.Figures[f]; ok {
			values = append(values, v)
		}
	}
	return values
}

// MedianRun returns the peer's run in which the figure has its [Median]. There must
// be at least one.
func (r Runs) MedianRun(peer string, f Figure) Run {
	runs := slices.SortedFunc(slices.Values(r[peer]), func(a, b Run) int { return cmp.Compare(a.Figures[f], b.Figures[f]) })
	return runs[len(runs)/2]
}

// Quantile returns the least value that the share q of all values do not
// exceed. There must be at least one.
func Quantile(values []float64, q float64) float64 {
	rank := int(math.Ceil(q * float64(len(values))))
	return slices.Sorted(slices.Values(values))[max(rank, 1)-1]
}

// Median returns the middle value, or the greater of the middle two: every
// target is an upper bound, so that errs against the subject.
func Median(values []float64) float64 {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}
