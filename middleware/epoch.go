package middleware

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// An EpochCause says why the gate stopped trusting what it knew. Callers of
// [Gate.StartEpoch] add their own. It may end up in a metric's label, so it must
// never hold a client's text.
type EpochCause string

const (
	// CauseUnreachable says that a dial failed.
	CauseUnreachable EpochCause = "unreachable"
	// CauseUnhealthy says that a request failed, and the health check too.
	CauseUnhealthy EpochCause = "unhealthy"
	// CauseSurprises says that many resources were lost in a short time.
	CauseSurprises EpochCause = "surprises"
)

// Surprises on this many resources, this close together, start an epoch. The
// bound on answers keeps the everyday losses of a busy upstream from adding up.
const (
	surpriseCount   = 8
	surpriseSpan    = 5 * time.Second
	surpriseAnswers = 500
)

// StartEpoch forgets which resources exist, and returns the adaptive limit to its
// floor. Requests in flight go on, but what they report is ignored.
func (g *Gate) StartEpoch(cause EpochCause) {
	g.change(func(s *state) []ChangeKind {
		return g.endEpochLocked(s, g.cache.Epoch(), cause)
	})
}

// endEpochLocked starts a new epoch, unless epoch number has ended already.
func (g *Gate) endEpochLocked(s *state, number uint64, cause EpochCause) []ChangeKind {
	if number != g.cache.Epoch() {
		return nil
	}
	// The bucket comes first, since a herd follows the cache at once.
	initial := g.buckets[admission.Initial]
	initial.Configure(s.settings(admission.Initial))
	initial.Reset()
	g.cache.EndEpoch(number)
	s.epoch, s.epochCause, s.epochStarted = number+1, cause, time.Now()
	return []ChangeKind{EpochChanged}
}

// surprise notes that a resource that was believed to exist seems not to.
func (x *exchange) surprise() {
	g, epoch := x.gate, x.seen.Epoch()
	if x.seen.Forget() && !x.overtaken() && g.surprises.add(x.shape.Key, epoch) {
		g.change(func(s *state) []ChangeKind { return g.endEpochLocked(s, epoch, CauseSurprises) })
	}
}

// surprises tells a redeploy from the loss of a resource here and there.
type surprises struct {
	answers atomic.Uint64 // to reads, ever

	mu     sync.Mutex
	recent []surprise // at most surpriseCount
}

type surprise struct {
	key     protocol.Key
	epoch   uint64
	at      time.Time
	answers uint64
}

// add records a surprise, and reports whether it is one too many.
func (s *surprises) add(key protocol.Key, epoch uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := surprise{key: key, epoch: epoch, at: time.Now(), answers: s.answers.Load()}
	s.recent = append(slices.DeleteFunc(s.recent, func(old surprise) bool {
		return old.key == key || old.epoch != epoch ||
			now.at.Sub(old.at) > surpriseSpan || now.answers-old.answers > surpriseAnswers
	}), now)
	if len(s.recent) < surpriseCount {
		return false
	}
	s.recent = s.recent[:0]
	return true
}
