package demo

import (
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// audience is how many further clients follow one shape, and so share its poll.
const audience = 40

// live keeps an ordinary day going, and plays the redeploys and switches that are asked for.
func (d *Demo) live(ctx context.Context, gateURL string) error {
	s := d.gated
	popular := sim.NewCrowd(sim.CrowdOptions{URL: gateURL}, slices.Repeat(s.electric.Seed("announcements"), audience))
	defer popular.Close()

	var searching sync.WaitGroup
	defer searching.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	searching.Go(func() { search(ctx, gateURL) })

	recovering := false
	for frame := 0; tick(ctx); frame++ {
		select {
		case <-d.redeploy:
			d.screen.say("Redeploying Electric...")
			if err := redeploy(s); err != nil {
				return err
			}
			recovering = true
		default:
		}
		if now := s.score(); recovering && now.over() {
			d.screen.say(now.summary())
			recovering = false
		}
		d.followSwitch()
		if frame%framesPerSecond == 0 {
			s.electric.Change(tables[rand.N(len(tables))])
		}
	}
	return nil
}

// search sends one subset request after another.
func search(ctx context.Context, gateURL string) {
	client := &http.Client{Transport: new(http.Transport)}
	defer client.CloseIdleConnections()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, gateURL+"/v1/shape?table=issues&offset=now&subset__where=open", nil)
	for err == nil && tick(ctx) {
		// The gate counts what becomes of it.
		if res, err := client.Do(req); err == nil {
			_, _ = io.Copy(io.Discard, res.Body)
			res.Body.Close()
		}
	}
}
