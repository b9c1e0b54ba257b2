package fleet

import (
	"maps"
	"slices"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// A resource is a limit that the fleet shares: a table's, or else a class's.
type resource struct {
	class admission.Class
	table string
}

// in returns a replica's share, and false if that replica has no such limit.
func (r resource) in(s Shares) (share Share, ok bool) {
	switch {
	case r.table != "":
		share, ok = s.Tables[r.table]
		return share, ok
	case r.class == admission.Subset:
		return s.Subset, true
	}
	return s.Initial, true
}

// A load is what a gate does with one resource at one instant.
type load struct {
	total, inUse int
	wanted       int // beside those in use
	// dryRun means that the gate ignores its share.
	dryRun bool
}

// parts are this replica's sides of all shared limits. Only the goroutine that
// runs a round uses them.
type parts struct {
	gate            *middleware.Gate
	initial, subset *part
	tables          map[string]*part

	// What the gate was last told.
	applied       map[admission.Class]int
	appliedTables map[string]int
}

// newParts starts with nothing: the gate admits no shared work.
func newParts(gate *middleware.Gate) *parts {
	ps := &parts{
		gate:    gate,
		initial: newPart(resource{class: admission.Initial}),
		subset:  newPart(resource{class: admission.Subset}),
		tables:  make(map[string]*part),
		applied: make(map[admission.Class]int),
	}
	ps.measure()
	ps.apply()
	return ps
}

func (ps *parts) all() []*part {
	return slices.AppendSeq([]*part{ps.initial, ps.subset}, maps.Values(ps.tables))
}

// measure reads each part's load from the gate. A table that has gained a limit
// gets a part, and one that has lost it loses that.
func (ps *parts) measure() {
	status, limits, use := ps.gate.Status(), ps.gate.Tables().Limits, ps.gate.LimitedTables()
	for _, p := range []*part{ps.initial, ps.subset} {
		c := status.Classes[p.class]
		// Warming asks for one permit at a time: its queue is no reason to take a
		// share from another replica's clients.
		p.load = load{total: status.Limits.For(p.class).Limit, inUse: c.InUse, wanted: c.Waiters + c.Returning + min(c.Background, 1)}
	}
	maps.DeleteFunc(ps.tables, func(table string, _ *part) bool { return limits[table] == 0 })
	for table, limit := range limits {
		if ps.tables[table] == nil {
			ps.tables[table] = newPart(resource{table: table})
		}
		ps.tables[table].load = load{total: limit, inUse: use[table].Taken, wanted: use[table].Waiting}
	}
	for _, p := range ps.all() {
		p.load.dryRun = status.DryRun
		if status.Paused || status.Upstream == protocol.Down {
			p.load.wanted = 0 // a larger share would serve none of its waiters
		}
	}
}

// apply gives the gate the parts' limits.
func (ps *parts) apply() {
	for _, p := range []*part{ps.initial, ps.subset} {
		if limit, ok := ps.applied[p.class]; !ok || limit != p.limit {
			ps.gate.SetShare(p.class, p.limit)
			ps.applied[p.class] = p.limit
		}
	}
	shares := make(map[string]int, len(ps.tables))
	for table, p := range ps.tables {
		shares[table] = p.limit
	}
	if !maps.Equal(shares, ps.appliedTables) {
		ps.gate.SetTableShares(shares)
		ps.appliedTables = shares
	}
}

// update calls f with each part, and then applies what that has changed.
func (ps *parts) update(f func(*part)) {
	ps.measure()
	for _, p := range ps.all() {
		f(p)
	}
	ps.apply()
}

// shares returns what the others are to know. It measures anew: the gate is at or
// below the claims by now, so the permits counted here can only fall.
func (ps *parts) shares() Shares {
	ps.update(func(*part) {})
	s := Shares{Initial: ps.initial.row(), Subset: ps.subset.row()}
	if len(ps.tables) > 0 {
		s.Tables = make(map[string]Share, len(ps.tables))
	}
	for table, p := range ps.tables {
		s.Tables[table] = p.row()
	}
	return s
}
