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

// A trouble is something that happens to a lane. Each leaves it able to serve.
type trouble struct {
	event Event
	cause func() error
}

// makeTrouble goes through every kind of trouble, in a new order each time,
// until ctx ends.
func (l *lane) makeTrouble(ctx context.Context, random *rand.Rand) error {
	troubles := l.troubles(context.WithoutCancel(ctx), random)
	for {
		for _, i := range random.Perm(len(troubles)) {
			if pause.For(ctx, around(random, l.opts.FaultEvery)) != nil {
				return nil
			}
			if err := troubles[i].cause(); err != nil {
				// Give the watcher time to see whether the gate has died, which is
				// a finding rather than a failure of the run.
				if pause.For(ctx, 2*time.Second) != nil {
					return nil
				}
				return fmt.Errorf("%s: %s: %w", l.name, troubles[i].event, err)
			}
			l.tally.count(troubles[i].event)
		}
	}
}

func (l *lane) troubles(ctx context.Context, random *rand.Rand) []trouble {
	post := func(path string) error {
		_, err := l.gate.Admin(ctx, http.MethodPost, path, "")
		return err
	}
	awhile := func() time.Duration { return around(random, l.opts.FaultEvery/4) }
	return []trouble{
		{Restarts, func() error { return l.server.Restart(awhile(), sim.StorageLost) }},
		{Restarts, func() error { return l.server.Restart(awhile(), sim.StorageKept) }},
		{Disconnections, func() error { l.server.CloseConnections(); return nil }},
		{Migrations, func() error { l.upstream.Migrate(); return nil }},
		{Tunings, func() error { return l.tune(ctx, random, 1) }},
		{Tunings, func() error { return l.tune(ctx, random, 20) }},
		{Interventions, func() error { return post("/api/epoch") }},
		{Interventions, func() error { return l.endHolder(ctx) }},
		{Interventions, func() error {
			if err := post("/api/pause"); err != nil {
				return err
			}
			time.Sleep(awhile())
			return post("/api/resume")
		}},
	}
}

// tune sets random limits. At a scale of 1 they are too low for the clients.
func (l *lane) tune(ctx context.Context, random *rand.Rand, scale int) error {
	upTo := func(n int) int { return 1 + scale*(n/2+random.IntN(n/2+1)) }
	clients, initial := l.opts.Clients, upTo(8)
	limits := fmt.Sprintf(`{"initial":%d,"initial_min":%d,"existing":%d,"subset":%d,"max_waiters":%d,"max_wait":"%ds"}`,
		initial, 1+random.IntN(initial), upTo(clients/4), upTo(2), upTo(clients/8), random.IntN(4))
	_, err := l.gate.Admin(ctx, http.MethodPatch, "/api/limits", limits)
	return err
}

// endHolder takes the oldest permits away from their holders.
func (l *lane) endHolder(ctx context.Context) error {
	body, err := l.gate.Admin(ctx, http.MethodGet, "/api/permits?limit=5", "")
	if err != nil {
		return err
	}
	var list struct{ Permits []struct{ ID json.Number } }
	if err := json.Unmarshal(body, &list); err != nil {
		return err
	}
	for _, p := range list.Permits {
		// It fails if the holder has finished in the meantime.
		if _, err := l.gate.Admin(ctx, http.MethodDelete, "/api/permits/"+p.ID.String(), ""); err == nil {
			l.tally.count(HoldersEnded)
		}
	}
	return nil
}

// around returns a duration between zero and twice the mean.
func around(random *rand.Rand, mean time.Duration) time.Duration {
	return time.Duration(random.Int64N(2*int64(mean) + 1))
}
