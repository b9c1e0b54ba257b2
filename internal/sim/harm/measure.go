package harm

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// inSync reports whether a client has exactly the rows that the database has, and
// has loaded them since the event if it had to.
func (w *world) inSync(m member, c sim.ClientStats) bool {
	mustLoad := m.Start == Joining || m.Start == Creating || m.Start == Visiting || m.Fate == Recovering && w.lost
	return (c.Recovered || !mustLoad) && slices.Equal(c.Rows, w.electric().Rows(c.Shape))
}

// awaitSync returns how many clients are still waited for when patience runs out.
func (w *world) awaitSync() (away int) {
	for start := time.Now(); ; {
		away = 0
		for i, c := range w.crowd.Clients() {
			if m := w.members[i]; m.Fate != Abandoned && c.Fatal == nil && !w.hangs(c) && !w.inSync(m, c) {
				away++
			}
		}
		if away == 0 || time.Since(start) >= patience || !w.sleep(max(lookEvery, time.Since(start)/8)) {
			return away
		}
	}
}

// report gives OnProgress the state of the clients and the first instance at intervals, until stop is called.
func (w *world) report() (stop func()) {
	ctx, cancel := context.WithCancel(w.ctx)
	var reporting sync.WaitGroup
	first := w.electric()
	reporting.Go(func() {
		for w.OnProgress != nil && pause.For(ctx, lookEvery) == nil {
			db, clients := first.Stats(), w.crowd.Stats()
			w.OnProgress(fmt.Sprintf("errors=%v refetches=%d dead=%d  requests=%d probes=%d parked=%d pending=%d done=%d failed=%d unawaited=%d",
				clients.ByStatus, clients.Refetches, clients.Fatal, db.Requests, db.Probes, db.Parked, db.Pending, db.Done, db.Failed, db.Unawaited))
		}
	})
	return func() {
		cancel()
		reporting.Wait()
	}
}

// hangs reports whether a client has long been waiting for a request that a mishap may have hit.
func (w *world) hangs(c sim.ClientStats) bool { return c.Stuck && w.struck[c.Shape] > 0 }

// A standing is how one client has fared.
type standing struct {
	member
	sim.ClientStats
	inSync bool
	took   time.Duration // its time to sync
}

// harm orders clients by how badly they have fared.
func (s standing) harm() time.Duration {
	if !s.inSync || s.Fatal != nil {
		return math.MaxInt64
	}
	return s.took
}

// standings returns those of all clients but the mishaps' victims. A client that is not in
// sync counts with all the time that it was given.
func (w *world) standings(given time.Duration) (all []standing) {
	for i, c := range w.crowd.Clients() {
		s := standing{member: w.members[i], ClientStats: c, inSync: w.inSync(w.members[i], c), took: c.Behind}
		if s.Start != Live || s.Fate == Recovering {
			s.took = max(s.took, c.Took)
		}
		if !s.inSync {
			s.took = given
		}
		all = append(all, s)
	}
	slices.SortStableFunc(all, func(a, b standing) int { return cmp.Compare(b.harm(), a.harm()) })
	victims := make(map[sim.Shape]int)
	return slices.DeleteFunc(all, func(s standing) bool {
		victims[s.Shape]++
		return victims[s.Shape] <= w.struck[s.Shape]
	})
}

// measure sums up a run whose clients have had the given time.
func (w *world) measure(given time.Duration) Result {
	all := w.crowd.Stats()
	r := Result{Clients: all.Clients, Refetches: all.Refetches}
	r.Outage, r.Later, r.Frozen, r.Restarts, r.Restarting = w.outage, w.later, w.frozen, w.restarts, w.restarting
	for _, e := range w.instances {
		s := e.Stats()
		r.Started, r.Failed, r.Unawaited = r.Started+s.Started, r.Failed+s.Failed, r.Unawaited+s.Unawaited
		r.PeakPending = max(r.PeakPending, s.PeakPending)
	}
	for i, c := range w.crowd.Clients() {
		w.audit(&r, w.members[i], c)
	}

	var (
		times   []time.Duration
		sum     time.Duration
		slowest = make(map[string]time.Duration)
	)
	for _, s := range w.standings(given) {
		slowest[s.Table] = max(slowest[s.Table], s.took)
		_, revoked := w.revoked[s.user]
		if s.Fatal != nil && !revoked && (s.Rate == 0 || !w.dropped) {
			r.Dead, r.LastDeath = r.Dead+1, fmt.Errorf("%v: %w", s.Shape, s.Fatal)
		}
		if !s.inSync && s.Fate != Abandoned {
			r.Away++
		}
		_, struck := w.struck[s.Shape]
		if s.Fatal != nil && !struck {
			r.DeadOf[s.Fate]++
		}
		switch {
		case struck:
			r.Struck = max(r.Struck, s.took)
		case s.Fate == Recovering:
			r.Recovery = max(r.Recovery, s.took)
		case s.Fate == Spared:
			r.Errors += s.Errors - s.Renewals
			if s.took > 0 || !w.Gentle { // A client that got no write says nothing.
				times, sum = append(times, s.took), sum+s.took
			}
		}
	}
	if w.OnProgress != nil {
		w.OnProgress(fmt.Sprint("the longest time to sync in each table: ", slowest))
	}
	slices.Sort(times)
	if len(times) > 0 {
		r.Mean, r.P99 = sum/time.Duration(len(times)), times[(len(times)*99+99)/100-1]
	}
	return r
}

// audit takes in what a client was given that it should not have been.
func (w *world) audit(r *Result, m member, c sim.ClientStats) {
	r.FalselyCurrent = max(r.FalselyCurrent, c.FalselyCurrent)
	r.OldPosition = max(r.OldPosition, c.OldPosition)
	r.OldSchema = max(r.OldSchema, c.OldSchema)
	if at, revoked := w.revoked[m.user]; revoked {
		r.RevokedReads = max(r.RevokedReads, c.LastServed.NonLive.Sub(at))
		r.RevokedPolls = max(r.RevokedPolls, c.LastServed.Live.Sub(at))
	}
	own := w.electric().Rows(c.Shape)[0].Shape
	if slices.ContainsFunc(c.Rows, func(row sim.Row) bool { return row.Shape != own }) {
		r.Leaked++
	}
}
