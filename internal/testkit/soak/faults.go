package soak

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// A fault is something that happens to a shard. Each leaves it able to serve.
type fault struct {
	event Event
	cause func(*shard) error
}

// causeFaults goes through every kind of fault, in a new order each time,
// until ctx ends.
func (l *lane) causeFaults(ctx context.Context, random *rand.Rand) error {
	faults := l.faults(context.WithoutCancel(ctx), random)
	for {
		for _, i := range random.Perm(len(faults)) {
			if pause.For(ctx, around(random, l.opts.FaultEvery)) != nil {
				return nil
			}
			if err := faults[i].cause(l.shards[random.IntN(len(l.shards))]); err != nil {
				// Give the watcher time to see whether the gate has died, which is
				// a finding rather than a failure of the run.
				if pause.For(ctx, 2*time.Second) != nil {
					return nil
				}
				return fmt.Errorf("%s: %s: %w", l.name, faults[i].event, err)
			}
			l.counter.count(faults[i].event)
		}
	}
}

func (l *lane) faults(ctx context.Context, random *rand.Rand) []fault {
	post := func(s *shard, path string) error {
		_, err := l.admin(ctx, s, http.MethodPost, path, "")
		return err
	}
	awhile := func() time.Duration { return around(random, l.opts.FaultEvery/4) }
	return []fault{
		{Restarts, func(s *shard) error { return s.active.Load().Restart(awhile(), sim.StorageLost) }},
		{Restarts, func(s *shard) error { return s.active.Load().Restart(awhile(), sim.StorageKept) }},
		{Disconnections, func(s *shard) error { s.active.Load().CloseConnections(); return nil }},
		{Migrations, func(s *shard) error { s.active.Load().upstream.Migrate(); return nil }},
		{Switches, func(s *shard) error { return l.switchInstance(ctx, s, random) }},
		{Tunings, func(s *shard) error {
			// Not for long, or a run would hold little but refusals.
			if err := l.tune(ctx, s, random, 1); err != nil {
				return err
			}
			time.Sleep(4 * awhile())
			return l.tune(ctx, s, random, 20)
		}},
		{Tunings, func(s *shard) error { return l.tune(ctx, s, random, 20) }},
		{Interventions, func(s *shard) error { return post(s, "/api/epoch") }},
		{Interventions, func(s *shard) error { return l.endHolder(ctx, s) }},
		{Interventions, func(s *shard) error {
			if err := post(s, "/api/pause"); err != nil {
				return err
			}
			time.Sleep(awhile())
			return post(s, "/api/resume")
		}},
	}
}

// tune sets random limits. At a scale of 1 they are too low for the clients.
func (l *lane) tune(ctx context.Context, s *shard, random *rand.Rand, scale int) error {
	upTo := func(n int) int { return 1 + scale*(n/2+random.IntN(n/2+1)) }
	clients, initial := l.opts.Clients, upTo(8)
	limits := fmt.Sprintf(`{"initial":%d,"initial_min":%d,"existing":%d,"subset":%d,"max_waiters":%d,"max_wait":"%ds"}`,
		initial, 1+random.IntN(initial), upTo(clients/4), upTo(2), upTo(clients/8), random.IntN(4))
	_, err := l.admin(ctx, s, http.MethodPatch, "/api/limits", limits)
	return err
}

// endHolder takes the oldest permits away from their holders.
func (l *lane) endHolder(ctx context.Context, s *shard) error {
	body, err := l.admin(ctx, s, http.MethodGet, "/api/permits?limit=5", "")
	if err != nil {
		return err
	}
	var list struct{ Permits []struct{ ID json.Number } }
	if err := json.Unmarshal(body, &list); err != nil {
		return err
	}
	for _, p := range list.Permits {
		// It fails if the holder has finished in the meantime.
		if _, err := l.admin(ctx, s, http.MethodDelete, "/api/permits/"+p.ID.String(), ""); err == nil {
			l.counter.count(HoldersEnded)
		}
	}
	return nil
}

// around returns a duration between zero and twice the mean.
func around(random *rand.Rand, mean time.Duration) time.Duration {
	return time.Duration(random.Int64N(2*int64(mean) + 1))
}
