package middleware

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
)

// An idleSet holds the attempts of one bucket whose query is over, so that they keep
// their permits for nothing but their clients' sake.
type idleSet struct {
	mu       sync.Mutex
	attempts map[*attempt]struct{}
}

func (s *idleSet) add(a *attempt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.attempts == nil {
		s.attempts = make(map[*attempt]struct{})
	}
	s.attempts[a] = struct{}{}
}

func (s *idleSet) remove(a *attempt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.attempts, a)
}

func (s *idleSet) empty() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.attempts) == 0
}

func (s *idleSet) all() []*attempt {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.attempts))
}

// idle returns the set for the initial or the subset class.
func (i *instance) idle(class admission.Class) *idleSet {
	if class == admission.Subset {
		return &i.gate.idleSubsets
	}
	return &i.idleCreations
}

// offer notes that the attempt no longer needs its permit, if that is a scarce one.
func (a *attempt) offer() {
	i, class := a.instance, a.first.Class
	if class == admission.Existing || i.gate.opts.DryRun {
		return
	}
	a.whileOpen(func() {
		if a.info.Load().Class == class {
			i.idle(class).add(a)
		}
	})
	if i.bucket(class).Stats().Waiters > 0 {
		i.makeRoom(class)
	}
}

// makeRoom has the idle holders of a class trade their permits, if a request may
// find none free.
func (i *instance) makeRoom(class admission.Class) {
	idle := i.idle(class)
	if idle.empty() {
		return
	}
	if s := i.gate.state.Load().settings(class, false); i.bucket(class).Stats().InUse < cmp.Or(s.PerTable, s.Limit) {
		return
	}
	for _, a := range idle.all() {
		a.trade()
	}
}

// trade gives the attempt's permit for an existing one, if one is free. The observers
// hear of it with no lock held, and before they hear of the attempt's end.
func (a *attempt) trade() {
	g, info := a.request.gate, a.first
	info.Class, info.Since, info.Waited = admission.Existing, time.Now(), 0

	var old *admission.Permit
	a.whileOpen(func() {
		if a.info.Load() != &a.first {
			return
		}
		if permit := g.existing.Try(admission.Ticket{Lasting: true}); permit != nil {
			old, a.permit = a.permit, permit
			a.info.Store(&info)
			a.trading.Add(1)
		}
	})
	if old == nil {
		return
	}
	defer a.trading.Done()
	defer old.Release()
	a.instance.idle(a.first.Class).remove(a)
	a.announceRelease(a.first, a.writer.Progress(), Traded)

	_, a.span = a.request.tracePermit(&info)
	for _, o := range *g.observers.Load() {
		o.Admitted(a.out, info)
	}
}
