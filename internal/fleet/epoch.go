package fleet

import (
	"context"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
)

// CauseFleet is the cause of an epoch that another replica saw.
const CauseFleet middleware.EpochCause = "fleet"

// sameLoss is how far apart replicas may find one and the same loss.
const sameLoss = time.Second

// epochs carries epochs between a gate and the fleet.
//
// The fleet keeps only the time of the latest. A gate whose own epoch is about as
// recent has doubted all that it must, so a loss that every replica finds does not
// cost each of them an epoch for every other.
//
// Epochs are told apart by their start. Their numbers will not do: they belong to
// one instance of the upstream, and start again at a switch.
type epochs struct {
	gate *middleware.Gate
	db   Database

	seen  time.Time // the start of the gate's last epoch that has been dealt with
	began time.Time // the latest of those, on the database's clock
}

// sync must be given a view that has just been read.
func (e *epochs) sync(ctx context.Context, view View) error {
	status := e.gate.Status()
	if !status.EpochStarted.Equal(e.seen) {
		began := view.Now.Add(-time.Since(status.EpochStarted)).Truncate(time.Microsecond)
		if status.Epoch > 0 && status.EpochCause != CauseFleet {
			if err := e.db.AnnounceEpoch(ctx, began); err != nil {
				return err
			}
		}
		e.seen, e.began = status.EpochStarted, latest(e.began, began)
	}
	// An epoch that the gate has begun meanwhile is left to be announced.
	if view.Epoch.Sub(e.began) > sameLoss && e.gate.Status().EpochStarted.Equal(e.seen) {
		e.gate.StartEpoch(CauseFleet)
		e.began = latest(view.Now, view.Epoch)
	}
	return nil
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
