package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware"
)

// liveLimits carries live changes of limits and table priorities between a gate
// and the fleet, each on its own,
// so that changes of two on two replicas both last.
//
// A change outlives every restart, but not a change of the setting that it
// replaced: otherwise a forgotten one would defeat each later deployment.
type liveLimits struct {
	gate *middleware.Gate
	db   Database

	settings map[string]int64 // what the gate started with
	shared   map[string]int64 // what it has, as far as the fleet knows
	joined   bool
}

// The prefixes of the names under which a table's settings are stored.
const (
	tableLimit    = "table_limit:"
	tablePriority = "table_priority:"
)

func newLiveLimits(gate *middleware.Gate, db Database) *liveLimits {
	l := &liveLimits{gate: gate, db: db}
	l.settings, l.shared = l.current(), l.current()
	return l
}

func (l *liveLimits) sync(ctx context.Context, view View) error {
	current := l.current()
	next, news := make(map[string]int64), make(map[string]*Override)
	for name := range l.names(current, view) {
		setting := l.settings[name]
		override, overridden := view.Limits[name]
		switch {
		case current[name] != l.shared[name]:
			next[name], news[name] = current[name], &Override{Value: current[name], Setting: setting}
			if current[name] == 0 && setting == 0 && isTable(name) {
				news[name] = nil // or every table that was ever named would keep an entry
			}
		case overridden && !l.joined && override.Setting != setting:
			next[name], news[name] = setting, nil
		case overridden:
			next[name] = override.Value
		default:
			next[name] = setting
		}
	}
	if err := l.adopt(current, next); err != nil {
		return fmt.Errorf("adopt the fleet's limits: %w", err)
	}
	if len(news) > 0 {
		if err := l.db.AnnounceLimits(ctx, news); err != nil {
			for name := range news {
				next[name] = l.shared[name] // to be announced again
			}
			l.shared = next
			return err
		}
	}
	l.shared, l.joined = next, true
	return nil
}

// names returns those of the gate's limits, and of all tables that have, or had, a
// setting anywhere. It leaves out what only a later version knows.
func (l *liveLimits) names(current map[string]int64, view View) map[string]bool {
	names := make(map[string]bool)
	for _, values := range []map[string]int64{l.settings, l.shared, current} {
		for name, value := range values {
			if value != 0 || !isTable(name) {
				names[name] = true
			}
		}
	}
	for name := range view.Limits {
		if isTable(name) {
			names[name] = true
		}
	}
	return names
}

func isTable(name string) bool {
	return strings.HasPrefix(name, tableLimit) || strings.HasPrefix(name, tablePriority)
}

// current returns all that can be changed live, by name.
func (l *liveLimits) current() map[string]int64 {
	values, tables := byName(l.gate.Limits()), l.gate.Tables()
	for table, limit := range tables.Limits {
		values[tableLimit+table] = int64(limit)
	}
	for table, priority := range tables.Priorities {
		values[tablePriority+table] = int64(priority)
	}
	return values
}

// adopt changes only what differs, since the gate announces each change.
func (l *liveLimits) adopt(current, next map[string]int64) error {
	if limits := fromNames(next); limits != fromNames(current) {
		if err := l.gate.SetLimits(limits); err != nil {
			return err
		}
	}
	had, tables := tablesFromNames(current), tablesFromNames(next)
	if maps.Equal(had.Limits, tables.Limits) && maps.Equal(had.Priorities, tables.Priorities) {
		return nil
	}
	return l.gate.SetTables(tables)
}

func tablesFromNames(m map[string]int64) admission.Tables {
	tables := admission.Tables{Limits: make(map[string]int), Priorities: make(map[string]admission.Priority)}
	for name, value := range m {
		if table, ok := strings.CutPrefix(name, tableLimit); ok && value != 0 {
			tables.Limits[table] = int(value)
		} else if table, ok := strings.CutPrefix(name, tablePriority); ok && value != 0 {
			tables.Priorities[table] = admission.Priority(cmp.Compare(value, 0))
		}
	}
	return tables
}

// byName returns the limits under the names that they are stored by.
func byName(l admission.Limits) map[string]int64 {
	return map[string]int64{
		"initial":        int64(l.Initial),
		"initial_min":    int64(l.InitialMin),
		"initial_target": int64(l.InitialTarget),
		"existing":       int64(l.Existing),
		"subset":         int64(l.Subset),
		"max_wait":       int64(l.MaxWait),
		"max_waiters":    int64(l.MaxWaiters),
	}
}

func fromNames(m map[string]int64) admission.Limits {
	return admission.Limits{
		Initial:       int(m["initial"]),
		InitialMin:    int(m["initial_min"]),
		InitialTarget: time.Duration(m["initial_target"]),
		Existing:      int(m["existing"]),
		Subset:        int(m["subset"]),
		MaxWait:       time.Duration(m["max_wait"]),
		MaxWaiters:    int(m["max_waiters"]),
	}
}
