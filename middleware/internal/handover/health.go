package handover

import (
	"context"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/protocol"
)

const (
	checkEvery   = 250 * time.Millisecond
	checkTimeout = 5 * time.Second
	// oldGrace and targetGrace tell an instance's death from a blip. Going back
	// costs the clients that have moved a second download, so it waits longer.
	oldGrace    = time.Second
	targetGrace = 3 * time.Second
)

// A watch is an instance's health as the loop last saw it.
type watch struct {
	Instance
	health protocol.Health
	lost   time.Time // when it was last seen to stop being up
}

func (w *watch) update() (changed bool) {
	was := w.health
	if w.health = w.Health(); was == protocol.Up && w.health != protocol.Up {
		w.lost = time.Now()
	}
	return w.health != was
}

func (w *watch) lostFor(d time.Duration) bool {
	return w.health != protocol.Up && time.Since(w.lost) >= d
}

// poll keeps the gate's belief of an instance's health fresh until ctx ends.
func poll(ctx context.Context, i Instance) {
	for check(ctx, i); pause.For(ctx, checkEvery) == nil; {
		check(ctx, i)
	}
}

func check(ctx context.Context, i Instance) (protocol.Health, int) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	return i.Check(ctx)
}
