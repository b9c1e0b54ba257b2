package diagnosis

import (
	"fmt"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/internal/words"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

const (
	// Clients come back in waves, so a backlog is over only after this long
	// with no queue. One that was shorter than this is not worth an event.
	settleTime = 2 * time.Second

	// With no creation finished for this long, the measured rate means nothing.
	stuckAfter = 15 * time.Second

	// There is no estimate until the backlog has grown by no more than a tenth in
	// this long: before that, most of its clients are still on their way.
	steadyFor = 2 * time.Second

	// A backlog that begins within this long of an epoch is put down to it.
	epochShadow = time.Minute
)

// Recovery is the progress through a backlog of creations.
type Recovery struct {
	Started    time.Time `json:"started"`
	AfterEpoch bool      `json:"after_epoch"`
	Creations  int       `json:"creations"` // finished since it started
	Progress   float64   `json:"progress"`  // from 0 to 1

	// SecondsLeft is absent while the queue is still growing, and while no creation
	// finishes. Stuck says that none has for a long time.
	SecondsLeft float64 `json:"seconds_left,omitempty"`
	Stuck       bool    `json:"stuck,omitempty"`
}

// backlog follows one episode of queueing for initial permits.
type backlog struct {
	epoch     uint64
	started   time.Time // zero between episodes
	emptied   time.Time // zero while there is a queue
	lastMoved time.Time // when a creation was last seen to have finished
	before    int       // creations that had finished when the episode began
	creations int       // and since
	peak      int       // the most that was ever left to do
	size      int       // what was done and left to do when it last grew
	grown     time.Time // and when that was

	// The creations that were pending, summed over the time in which any was.
	pendingSeconds, busySeconds float64
	tracked                     time.Time
}

// trackLocked brings the backlog up to date. It returns nil if there is none.
func (m *Monitor) trackLocked(s middleware.Status, tables tableSet) *Recovery {
	var (
		b        = &m.backlog
		now      = time.Now()
		initial  = s.Classes[admission.Initial]
		queued   = initial.Waiters + initial.Returning
		finished = int(m.created.Load()) - initial.Pending
	)
	if s.Epoch != b.epoch { // what was created so far is lost
		*b = backlog{epoch: s.Epoch, before: finished}
	}
	switch {
	case queued > 0:
		if b.started.IsZero() {
			b.started, b.lastMoved = now, now
		}
		b.emptied = time.Time{}
	case b.started.IsZero():
		b.before = finished
		return nil
	case b.emptied.IsZero():
		b.emptied = now
	case now.Sub(b.emptied) >= settleTime:
		if took := b.emptied.Sub(b.started); took >= settleTime {
			m.recordLocked("cleared", fmt.Sprintf("Backlog cleared: %s in %s", words.Count(finished-b.before, "creation"), words.Span(took)))
		}
		*b = backlog{epoch: s.Epoch, before: finished}
		return nil
	}
	if finished-b.before > b.creations {
		b.creations, b.lastMoved = finished-b.before, now
	}
	left := queued + initial.Pending
	b.peak = max(b.peak, left)
	if size := b.creations + left; size > b.size+b.size/10 {
		b.size, b.grown = size, now
	}
	if initial.Pending > 0 && !b.tracked.IsZero() {
		elapsed := now.Sub(b.tracked).Seconds()
		b.pendingSeconds, b.busySeconds = b.pendingSeconds+float64(initial.Pending)*elapsed, b.busySeconds+elapsed
	}
	b.tracked = now
	if s.Paused || s.Upstream != protocol.Up { // it is held, not stuck
		b.lastMoved, b.grown = now, now
	}

	// Several clients may queue for one shape, and its creation serves them all.
	// So the queue can shrink faster than creations finish, and is taken to go on
	// in that proportion.
	served := max(b.creations, b.peak-left)
	r := &Recovery{
		Started:    b.started,
		AfterEpoch: s.Epoch > 0 && b.started.Sub(s.EpochStarted) < epochShadow,
		Creations:  b.creations,
		Progress:   float64(served) / float64(served+left),
	}
	r.Stuck = now.Sub(b.lastMoved) >= stuckAfter
	if !r.Stuck && b.creations > 0 && initial.Rate > 0 && now.Sub(b.grown) >= steadyFor {
		byPace := float64(left) / (initial.Rate * float64(served) / float64(b.creations))
		r.SecondsLeft = max(byPace, tables.secondsOfWork(b.atOnce(initial.Pending)))
	}
	return r
}

// atOnce returns how many creations to count on at a time. The adaptive limit
// overshoots before it settles, so that is no more than their mean so far.
func (b *backlog) atOnce(pending int) float64 {
	if b.busySeconds == 0 {
		return float64(pending)
	}
	return min(float64(pending), b.pendingSeconds/b.busySeconds)
}
