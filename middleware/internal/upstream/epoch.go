package upstream

import (
	"slices"
	"time"

	"github.com/gatekeeper/gatekeeper/protocol"
	"github.com/gatekeeper/gatekeeper/shapecache"
)

// With no fault to explain them, the losses of this many resources, this close
// together, start an epoch. The bound on answers keeps the everyday losses of a
// busy upstream from adding up.
const (
	lossCount   = 8
	lossSpan    = 5 * time.Second
	lossAnswers = 500
)

// StartEpoch doubts every resource, and declares that they may be lost.
func (u *Upstream) StartEpoch(cause string) {
	u.change(func(s *State) {
		u.doubtLocked(s, cause)
		s.declareEpoch()
	})
}

// Lost notes that a resource has another handle than the one that was confirmed.
// It does nothing if none was: a client's own old handle is no evidence.
func (u *Upstream) Lost(e shapecache.Entry) {
	if !e.Forget() {
		return
	}
	u.change(func(s *State) {
		switch {
		case e.Outdated():
		case e.Inherited():
			s.declareEpoch()
		case u.losses.add(e.Key(), u.served.Load()):
			u.doubtLocked(s, s.unlessDeclared(CauseSurprises))
			s.declareEpoch()
		}
	})
}

// Restarted is for an upstream that has dropped most of its connections, and is active
// again. It doubts every resource, unless that has been done since or the drops are few.
func (u *Upstream) Restarted(drops Drops) {
	u.change(func(s *State) {
		if drops.Count >= lossCount && s.Doubted.Before(drops.Since) {
			u.distrustLocked(s, CauseUnreachable)
		}
	})
}

// doubtLocked withdraws all trust, also in the requests under way and in their connections.
func (u *Upstream) doubtLocked(s *State, cause string) {
	s.Doubted = time.Now()
	u.distrustLocked(s, cause)
}

// distrustLocked withdraws the trust in resources, and in what paces their requests. That is
// enough for an instance that has become active, whose answers from now on are right.
func (u *Upstream) distrustLocked(s *State, cause string) {
	s.suspicion, u.losses = cause, nil
	u.Checks.reset()
	u.cache.Doubt()
	u.Wave.reset()
}

// unlessDeclared returns cause, or nothing if the present start has had its epoch. An
// instance that becomes active gives several signs of losses before its health shows it.
func (s *State) unlessDeclared(cause string) string {
	if s.Health == protocol.ReadOnly && !s.EpochStarted.Before(s.Since) {
		return ""
	}
	return cause
}

// declareEpoch starts at most one epoch for each doubt.
func (s *State) declareEpoch() {
	if s.suspicion != "" {
		s.Epoch++
		s.EpochCause, s.EpochStarted, s.suspicion = s.suspicion, time.Now(), ""
	}
}

// losses tells a redeploy from the loss of a resource here and there.
type losses []loss

type loss struct {
	key     shapecache.Key
	at      time.Time
	answers uint64
}

// add records a loss, and reports whether it is one too many.
func (ls *losses) add(key shapecache.Key, answers uint64) bool {
	now := time.Now()
	*ls = append(slices.DeleteFunc(*ls, func(old loss) bool {
		return old.key == key || now.Sub(old.at) > lossSpan || answers-old.answers > lossAnswers
	}), loss{key, now, answers})
	return len(*ls) >= lossCount
}
