package diagnosis

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware"
)

const (
	maxTables = 50

	// A request is overdue after this long without the upstream's headers.
	readOverdue     = 15 * time.Second
	creationOverdue = 30 * time.Second
)

// Table is what is happening to one table's shapes.
type Table struct {
	Name     string             `json:"name"`
	Priority admission.Priority `json:"priority"`
	Limit    *int               `json:"limit,omitempty"` // on creations at once

	Waiting        int     `json:"waiting"` // shapes to be created
	Clients        int     `json:"clients"` // that wait for those
	WaitingSeconds float64 `json:"waiting_seconds"`
	Creating       int     `json:"creating"`
	CostSeconds    float64 `json:"cost_seconds"` // of one creation, as learned; 0 if unknown

	Overdue      int       `json:"overdue,omitempty"` // requests that the upstream has not answered
	OverdueSince time.Time `json:"overdue_since,omitzero"`
	Failing      *Streak   `json:"failing,omitempty"`
}

// tableSet gathers what several sources know of each table.
type tableSet map[string]*Table

func (set tableSet) at(name string) *Table {
	if set[name] == nil {
		set[name] = &Table{Name: name}
	}
	return set[name]
}

func (set tableSet) addKinds(kinds []admission.KindStats, now time.Time) {
	for _, k := range kinds {
		if k.Waiting+k.Running == 0 {
			continue
		}
		t := set.at(TableLabel(k.Table, ""))
		t.Waiting, t.Clients, t.Creating = t.Waiting+k.Waiting, t.Clients+k.Clients, t.Creating+k.Running
		t.CostSeconds = max(t.CostSeconds, Seconds(k.Cost))
		if k.Waiting > 0 {
			t.WaitingSeconds = max(t.WaitingSeconds, Seconds(now.Sub(k.Oldest)))
		}
	}
}

// addSettings marks the tables that are in the set, and adds none.
func (set tableSet) addSettings(settings admission.Tables) {
	for name, priority := range settings.Priorities {
		if t := set[TableLabel(name, "")]; t != nil {
			t.Priority = priority
		}
	}
	for name, limit := range settings.Limits {
		if t := set[TableLabel(name, "")]; t != nil {
			t.Limit = &limit
		}
	}
}

// secondsOfWork is how long the queued creations take at their learned costs, so
// many at once. The cheap ones go first, so the pace so far would promise too much.
func (set tableSet) secondsOfWork(atOnce float64) float64 {
	var work, longest float64
	for _, t := range set {
		own := float64(t.Waiting) * t.CostSeconds
		longest = max(longest, min(own, t.CostSeconds))
		if t.Limit != nil {
			longest = max(longest, own/float64(*t.Limit))
		}
		work += own
	}
	return max(longest, work/max(atOnce, 1))
}

// ranked returns the tables in most trouble first.
func (set tableSet) ranked() []Table {
	failures := func(t *Table) int {
		if t.Failing == nil {
			return 0
		}
		return t.Failing.Failures
	}
	sorted := slices.SortedFunc(maps.Values(set), func(a, b *Table) int {
		return cmp.Or(failures(b)-failures(a), b.Overdue-a.Overdue, b.Clients-a.Clients, b.Creating-a.Creating, strings.Compare(a.Name, b.Name))
	})
	tables := []Table{}
	for _, t := range sorted[:min(len(sorted), maxTables)] {
		tables = append(tables, *t)
	}
	return tables
}

// overdue is the result of a search of the gate's permits for requests that the
// upstream has not answered.
type overdue struct {
	tables tableSet
	stale  time.Time
}

// findOverdue costs about a microsecond for each permit, so its result stands for
// a thousand times as long, within bounds.
func findOverdue(permits []middleware.Permit, now time.Time) overdue {
	rest := min(max(time.Duration(len(permits))*time.Millisecond, sampleInterval), 30*time.Second)
	found := overdue{make(tableSet), now.Add(rest)}
	for _, p := range permits { // oldest first
		patience := readOverdue
		if p.Class == admission.Initial {
			patience = creationOverdue
		}
		if !awaited(p) || now.Sub(p.Since) < patience {
			continue
		}
		t := found.tables.at(TableLabel(p.Table, p.Name))
		t.Overdue, t.OverdueSince = t.Overdue+1, cmp.Or(t.OverdueSince, p.Since)
	}
	return found
}

// awaited reports whether a client is waiting for headers that should come soon.
// A poll's need not. Nor need those of a request with no table: in an API other
// than Electric's it may be a long upload, or a poll that the gate cannot tell.
func awaited(p middleware.Permit) bool {
	return p.Status == 0 && p.Table != "" && !p.Background && (!p.Lasting || p.Class == admission.Initial)
}

// Seconds gives a measured duration to the millisecond.
func Seconds(d time.Duration) float64 { return d.Round(time.Millisecond).Seconds() }
