package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/admin"
)

// statusRows is how much of each list is printed. --json has more.
const statusRows = 5

func (r report) print(out io.Writer) error {
	t := table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
	t.row(r.Summary.Headline)
	t.row(r.Summary.Advice)
	r.printState(t)
	r.printClasses(t)
	r.printPermits(t)
	r.printFleet(t)
	r.printQuarantine(t)

	t.section("TIME", "EVENT")
	for _, e := range firstRows(r.Events) {
		t.row(e.Time.Local().Format(time.TimeOnly), e.Text)
	}
	return t.Flush()
}

func (r report) printState(t table) {
	t.section("Upstream", fmt.Sprintf("%s for %s", r.Upstream, admin.Span(r.Time.Sub(r.UpstreamSince))))
	t.row("Epoch", fmt.Sprintf("%d, began %s ago; %s shapes ready", r.Epoch, admin.Span(r.Time.Sub(r.EpochStarted)), admin.Number(r.Shapes)))
	t.row("Refused", admin.Number(r.LastMinute.Refused)+" in the last minute")
	switch w := r.Warm; {
	case r.WarmError != "":
		t.row("Warming", r.WarmError)
	case w != nil:
		t.row("Warming", fmt.Sprintf("%s; %s shapes recorded, %s jobs pending", w.Mode, admin.Number(w.Shapes), admin.Number(w.Pending)))
	}
	if f := r.Fleet; f != nil {
		state := "connected"
		if !f.Connected {
			state = "no database for " + admin.Span(r.Time.Sub(f.Since)) + ", on a conservative share"
		}
		t.row("Fleet", fmt.Sprintf("%s, %s; %d initial and %d subset permits in all", f.Name, state, f.Initial, f.Subset))
	}
}

func (r report) printClasses(t table) {
	t.section("CLASS", "IN USE", "WAITING", "DUE BACK", "LIMIT")
	for _, c := range r.Classes {
		limit := admin.Number(c.Limit)
		if c.AdaptiveLimit > 0 {
			limit += " (adaptive: " + admin.Number(c.AdaptiveLimit) + ")"
		}
		t.row(c.Class, admin.Number(c.InUse), admin.Number(c.Waiting), admin.Number(c.Returning), limit)
	}
}

func (r report) printPermits(t table) {
	if r.Permits.Total == 0 {
		return
	}
	t.section("OLDEST PERMIT", "CLASS", "HELD", "KEY", "TABLE")
	for _, p := range firstRows(r.Permits.Permits) {
		held := time.Duration(p.AgeSeconds * float64(time.Second))
		t.row(strconv.FormatUint(p.ID, 10), p.Class, admin.Span(held), p.Key, p.Table)
	}
	t.section("PERMITS", "BUSIEST TABLE")
	for _, busy := range firstRows(r.Permits.Tables) {
		t.row(admin.Number(busy.Permits), busy.Name)
	}
}

func (r report) printFleet(t table) {
	if r.Fleet == nil {
		return
	}
	t.section("REPLICA", "INITIAL", "SUBSET")
	for _, replica := range r.Fleet.Replicas {
		name := replica.ID
		switch {
		case replica.Self:
			name += " (this gate)"
		case replica.Lost:
			name += " (lost)"
		}
		t.row(name,
			fmt.Sprintf("%d (wants %d)", replica.Initial.Held, replica.Initial.Demand),
			fmt.Sprintf("%d (wants %d)", replica.Subset.Held, replica.Subset.Demand))
	}
}

func (r report) printQuarantine(t table) {
	q := r.Quarantine
	if q == nil || q.Total == 0 {
		return
	}
	t.section(fmt.Sprintf("QUARANTINED (%s)", admin.Number(q.Total)), "RULE", "NEXT TRY", "KEY", "TABLE")
	for _, e := range firstRows(q.Entries) {
		t.row(e.Client, string(e.Rule), admin.Span(e.Until.Sub(r.Time)), e.Key, e.Table)
	}
}

func firstRows[T any](rows []T) []T { return rows[:min(len(rows), statusRows)] }

// A table prints aligned columns. Flush reports any error.
type table struct{ *tabwriter.Writer }

func (t table) section(cells ...string) {
	t.row()
	t.row(cells...)
}

// row quotes a cell that a terminal would act on: tables and clients are named
// by whoever sends a request.
func (t table) row(cells ...string) {
	for i, cell := range cells {
		if strings.ContainsFunc(cell, func(r rune) bool { return !strconv.IsPrint(r) }) {
			cells[i] = strconv.Quote(cell)
		}
	}
	fmt.Fprintln(t, strings.Join(cells, "\t"))
}
