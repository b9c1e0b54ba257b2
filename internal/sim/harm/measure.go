package harm

import (
	"fmt"
	"slices"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// inSync reports whether a client has exactly the rows that the database has, and
// has loaded them since the event if it had to.
func (w *world) inSync(g *Group, c sim.ClientStats) bool {
	mustLoad := g.Start == Joining || g.Start == Creating || g.Fate == Recovering && w.lost
	return (c.Recovered || !mustLoad) && slices.Equal(c.Rows, w.electric().Rows(c.Shape))
}

// awaitSync returns how many clients are still waited for when patience runs out.
func (w *world) awaitSync() (away int) {
	for start := time.Now(); ; {
		away = 0
		for i, c := range w.crowd.Clients() {
			if g := w.members[i]; g.Fate != Abandoned && c.Fatal == nil && !w.inSync(g, c) {
				away++
			}
		}
		if w.OnProgress != nil {
			db, clients := w.electric().Stats(), w.crowd.Stats()
			w.OnProgress(fmt.Sprintf("away=%d errors=%v refetches=%d dead=%d  requests=%d probes=%d parked=%d pending=%d done=%d failed=%d unawaited=%d",
				away, clients.ByStatus, clients.Refetches, clients.Fatal, db.Requests, db.Probes, db.Parked, db.Pending, db.Done, db.Failed, db.Unawaited))
		}
		if away == 0 || time.Since(start) >= patience || !w.sleep(lookEvery) {
			return away
		}
	}
}

// measure sums up a run whose clients have had the given time since the event.
func (w *world) measure(given time.Duration) Result {
	all := w.crowd.Stats()
	r := Result{Clients: all.Clients, Refetches: all.Refetches, Dead: all.Fatal, LastDeath: all.LastFatal}
	for _, e := range w.instances {
		s := e.Stats()
		r.Started, r.Failed, r.Unawaited = r.Started+s.Started, r.Failed+s.Failed, r.Unawaited+s.Unawaited
		r.PeakPending = max(r.PeakPending, s.PeakPending)
	}

	var (
		times []time.Duration
		sum   time.Duration
	)
	for i, c := range w.crowd.Clients() {
		g, took := w.members[i], c.Behind
		if g.Fate == Abandoned {
			continue
		}
		if g.Start != Live || g.Fate == Recovering {
			took = max(took, c.Took)
		}
		if !w.inSync(g, c) {
			r.Away, took = r.Away+1, given
		}
		if g.Fate == Recovering {
			r.Recovery = max(r.Recovery, took)
			continue
		}
		r.Errors += c.Errors
		if took > 0 || !w.Gentle { // A client that got no write says nothing.
			times, sum = append(times, took), sum+took
		}
	}
	if slices.Sort(times); len(times) > 0 {
		r.Mean, r.P99 = sum/time.Duration(len(times)), times[(len(times)*99+99)/100-1]
	}
	return r
}
