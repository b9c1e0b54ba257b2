package soak

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"
)

// An Event is something that a run counts. Its value is its label in the report.
type Event string

// How an exchange ended for its client.
const (
	Verified   Event = "whole answers, verified"
	Refused    Event = "refusals"
	Cut        Event = "bodies seen to be cut"
	Unanswered Event = "connections dropped"
	HungUp     Event = "hang-ups"
)

// What was done to a lane.
const (
	Restarts       Event = "upstream restarts"
	Disconnections Event = "losses of all connections"
	Migrations     Event = "losses of all resources"
	Switches       Event = "switches begun"
	SwitchesDone   Event = "switches that ended on the new instance"
	Tunings        Event = "changes of limits"
	Interventions  Event = "pauses, epochs and evictions"
	HoldersEnded   Event = "holders ended"
)

// Problems counts the problems, of which a result keeps only the first few.
const Problems Event = "problems found"

const keptProblems = 10

// A Report has a result for each protocol.
type Report []Result

// Result is what happened in one protocol's lane.
type Result struct {
	Protocol string
	Counts   map[Event]int
	Problems []error

	// From the gate's metrics.
	Admitted, Released, Epochs, Shared, CacheHits, Stalled int
	// Before and After are taken at rest, so their Heap is the live heap.
	Before, Peak, After Usage
}

// Err returns what the gates did wrong, if anything.
func (r Report) Err() error {
	var problems []error
	for _, result := range r {
		for _, p := range result.Problems {
			problems = append(problems, fmt.Errorf("%s: %w", result.Protocol, p))
		}
	}
	return errors.Join(problems...)
}

// String lays the report out as a table.
func (r Report) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	row := func(label string, cell func(Result) string) {
		for _, result := range r {
			label += "\t" + cell(result)
		}
		fmt.Fprintln(table, label)
	}
	count := func(label string, n func(Result) int) {
		row(label, func(r Result) string { return strconv.Itoa(n(r)) })
	}
	usage := func(label, format string, of func(Usage) float64) {
		row(label+": start, peak, end", func(r Result) string {
			return fmt.Sprintf(format+", "+format+", "+format, of(r.Before), of(r.Peak), of(r.After))
		})
	}

	row("", func(r Result) string { return r.Protocol })
	for _, event := range []Event{
		Problems, Verified, Refused, Cut, Unanswered, HungUp,
		Restarts, Disconnections, Migrations, Switches, SwitchesDone, Tunings, Interventions, HoldersEnded,
	} {
		count(string(event), func(r Result) int { return r.Counts[event] })
	}
	count("stalled readers cut", func(r Result) int { return r.Stalled })
	count("answers shared", func(r Result) int { return r.Shared })
	count("answers from the cache", func(r Result) int { return r.CacheHits })
	count("epochs", func(r Result) int { return r.Epochs })
	count("permits admitted", func(r Result) int { return r.Admitted })
	count("permits released", func(r Result) int { return r.Released })
	usage("goroutines", "%.0f", func(u Usage) float64 { return float64(u.Goroutines) })
	usage("descriptors", "%.0f", func(u Usage) float64 { return float64(u.Descriptors) })
	usage("heap, MiB", "%.1f", func(u Usage) float64 { return float64(u.Heap) / (1 << 20) })
	usage("resident, MiB", "%.0f", func(u Usage) float64 { return float64(u.Resident) / (1 << 20) })
	table.Flush()
	return text.String()
}

// A counter gathers a lane's events and problems from many goroutines.
type counter struct {
	mu       sync.Mutex
	counts   map[Event]int
	problems []error
}

func newCounter() *counter { return &counter{counts: make(map[Event]int)} }

func (c *counter) count(e Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counts[e]++
}

func (c *counter) problem(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts[Problems]++; len(c.problems) < keptProblems {
		c.problems = append(c.problems, err)
	}
}
