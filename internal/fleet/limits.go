package fleet

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware"
)

// liveLimits carries live changes of limits between a gate and the fleet, each
// limit on its own, so that changes of two on two replicas both last.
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

func newLiveLimits(gate *middleware.Gate, db Database) *liveLimits {
	settings := byName(gate.Limits())
	return &liveLimits{gate: gate, db: db, settings: settings, shared: maps.Clone(settings)}
}

func (l *liveLimits) sync(ctx context.Context, view View) error {
	current := l.gate.Limits()
	next := byName(current)
	news := map[string]*Override{}
	for name, setting := range l.settings {
		override, overridden := view.Limits[name]
		switch {
		case next[name] != l.shared[name]:
			news[name] = &Override{Value: next[name], Setting: setting}
		case overridden && !l.joined && override.Setting != setting:
			news[name] = nil
		case overridden:
			next[name] = override.Value
		default:
			next[name] = setting
		}
	}
	if limits := fromNames(next); limits != current {
		if err := l.gate.SetLimits(limits); err != nil {
			return fmt.Errorf("adopt the fleet's limits: %w", err)
		}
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
