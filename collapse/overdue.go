package collapse

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

const (
	// maxSilence is how long a download may take to bring its head, and then each block.
	// It doubles each time that a request finds it too short, for a snapshot may be that slow.
	maxSilence = 5 * time.Second
	// unknownPollTime stands in where the protocol does not say how long a poll lasts.
	unknownPollTime = time.Minute
)

// errOverdue calls off a request, which is then sent again.
var errOverdue = errors.New("the upstream has been silent for too long")

// A silence watches a flight for signs of life. It is guarded by the collapser's mutex.
type silence struct {
	timer    *time.Timer   // nil once the flight is no longer watched
	limit    time.Duration // between two signs
	pollTime time.Duration // the protocol's, until the head of a poll's answer has come
	// recallable says that the leader loses nothing if its request is called off. A
	// download may be slow rather than lost, or may have begun to reach its client.
	recallable bool
}

// A pollTime is how long the last quiet poll lasted.
type pollTime struct {
	took time.Duration
	seen time.Time
}

// limit returns after how long a poll is overdue. A long poll time is believed only while
// it is seen again, for one may have been due to an upstream that froze.
func (p pollTime) limit(usual time.Duration, now time.Time) time.Duration {
	if now.Sub(p.seen) < 2*p.took {
		usual = max(usual, p.took)
	}
	return usual + usual/4
}

func (f *flight) watchLocked(q *request) {
	s := &f.silence
	s.limit, s.recallable = maxSilence<<min(q.overdues, 8), q.confirms
	if f.at.live {
		// The poll after one that was called off is left to run, and shows the poll time.
		s.pollTime, s.recallable = cmp.Or(q.read.PollTime, unknownPollTime), !f.audience.recalled
	}
	s.timer = time.AfterFunc(max(s.limit, s.pollTime), f.checkSilence)
}

// watchBodyLocked is called at the head of a response whose body is read into memory.
func (f *flight) watchBodyLocked(recallable bool) {
	f.heard()
	if s := &f.silence; s.timer != nil {
		s.pollTime, s.recallable = 0, recallable
		s.timer.Reset(s.limit)
	}
}

func (f *flight) unwatchLocked() {
	if s := &f.silence; s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
}

func (f *flight) heard() { f.lastSign.Store(int64(time.Since(f.started.at))) }

// silentLocked returns for how long there has been no sign of life. Time that the request
// spends waiting at the gate does not count.
func (f *flight) silentLocked(trip middleware.Trip, now time.Time) time.Duration {
	if f.begun != nil {
		return now.Sub(f.started.at) - time.Duration(f.lastSign.Load())
	}
	return now.Sub(f.sent(trip, now))
}

// checkSilence sends the followers of an overdue flight on to a new one, and the leader
// too if it can.
func (f *flight) checkSilence() {
	c, s, now := f.c, &f.silence, time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.timer == nil {
		return
	}
	limit := s.limit
	if s.pollTime > 0 {
		limit = c.pollTime.limit(s.pollTime, now)
	}
	if left := limit - f.silentLocked(f.party.Trip(), now); left > 0 {
		s.timer.Reset(min(left, maxSilence))
		return
	}

	s.timer, f.overdue = nil, true
	f.settleLocked(nil, 0)
	if f.at.confirms {
		f.audience.smallTail = false // it may be short, but it is not quick
		if f.at.offset == "" {
			f.audience.slowUntil = now.Add(slowFor)
		}
	}
	if s.recallable {
		f.audience.recalled = s.pollTime > 0
		f.cancel(errOverdue)
	}
}

// recalled reports whether the flight's request has been called off, to be sent again.
func (f *flight) recalled() bool { return errors.Is(context.Cause(f.ctx), errOverdue) }

// timePollLocked learns the upstream's poll time from an answer that brought no news.
func (c *Collapser) timePollLocked(q *request, v *verdict) {
	if q.read.Mode == protocol.Poll && v.good() && v.page.End == q.read.Offset {
		c.pollTime = pollTime{v.received.Sub(v.sent), v.received}
	}
}
