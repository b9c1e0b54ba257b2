package middleware

import (
	"maps"
	"slices"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// offer notes that a holds an initial permit for nothing but its client's sake.
func (i *instance) offer(a *attempt) {
	a.whileOpen(func() {
		i.mu.Lock()
		defer i.mu.Unlock()
		if a.info.Load().Class == admission.Initial && !i.gate.opts.DryRun {
			i.idle[a] = struct{}{}
		}
	})
	if i.initial.Stats().Waiters > 0 {
		i.makeRoom()
	}
}

func (i *instance) withdraw(a *attempt) {
	i.mu.Lock()
	defer i.mu.Unlock()
	delete(i.idle, a)
}

// makeRoom has the idle holders trade their permits, if those are all out.
func (i *instance) makeRoom() {
	i.mu.Lock()
	none := len(i.idle) == 0
	i.mu.Unlock()
	if none || i.initial.Stats().InUse < i.gate.state.Load().settings(admission.Initial, protocol.Up).Limit {
		return
	}
	i.mu.Lock()
	idle := slices.Collect(maps.Keys(i.idle))
	i.mu.Unlock()
	for _, a := range idle {
		a.whileOpen(a.tradeLocked)
	}
}

// tradeLocked gives an initial permit for an existing one, if one is free.
func (a *attempt) tradeLocked() {
	g, info := a.request.gate, *a.info.Load()
	if info.Class != admission.Initial {
		return
	}
	permit := g.existing.Try(admission.Ticket{Lasting: true})
	if permit == nil {
		return
	}
	defer a.permit.Release()
	a.permit = permit
	a.instance.withdraw(a)
	a.announceRelease(a.writer.Progress(), Traded)

	info.Class, info.Since, info.Waited = admission.Existing, time.Now(), 0
	a.info.Store(&info)
	_, a.span = a.request.tracePermit(&info)
	for _, o := range *g.observers.Load() {
		o.Admitted(a.out, info)
	}
}

// patience is how long a request may be silent before it is taken to be waiting for
// news rather than creating. That is a guess, for protocols that cannot tell.
func (i *instance) patience() time.Duration {
	const times, leastPart, mostTimes = 8, 8, 5
	target := i.gate.Limits().InitialTarget
	i.mu.Lock()
	defer i.mu.Unlock()
	return min(max(times*i.quickest, target/leastPart), mostTimes*target)
}

// measure takes in how long a creation took.
func (i *instance) measure(took time.Duration) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if took <= i.quickest || time.Since(i.quickestAt) > time.Minute {
		i.quickest, i.quickestAt = took, time.Now()
	}
}

// park lets an attempt that has run out of patience hold up nobody: it leaves the
// adaptive limit and its flight. A later sweep offers its permit for a trade.
func (a *attempt) park() {
	a.whileOpen(func() {
		if a.writer.Progress().Status == 0 {
			a.parked.Store(true)
			a.bid.member.Open()
			a.permit.Answered(admission.Created)
		}
	})
	a.attach()
}
