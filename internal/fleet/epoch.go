package fleet

import (
	"context"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
)

// CauseFleet is the cause of an epoch that another replica saw.
const CauseFleet middleware.EpochCause = "fleet"

// epochs carries epochs between a gate and the fleet.
//
// The fleet keeps only the time of the latest. A gate whose own epoch is no
// older has forgotten all that it must, so a restart that every replica sees
// does not cost each of them an epoch for every other.
type epochs struct {
	gate *middleware.Gate
	db   Database

	shared uint64    // the gate's last epoch that the fleet need not be told of
	began  time.Time // when it began, on the database's clock
}

// sync must be given a view that has just been read.
func (e *epochs) sync(ctx context.Context, view View) error {
	status := e.gate.Status()
	began := view.Now.Add(-time.Since(status.EpochStarted)).Truncate(time.Microsecond)
	if status.Epoch != e.shared {
		if err := e.db.AnnounceEpoch(ctx, began); err != nil {
			return err
		}
		e.shared, e.began = status.Epoch, latest(e.began, began)
	}
	if e.began.IsZero() {
		e.began = began
	}
	if view.Epoch.After(e.began) {
		e.gate.StartEpoch(CauseFleet)
		// Counted, not read back: an epoch of the gate's own in this very moment
		// must still be announced.
		e.shared++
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
