package middleware

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware/internal/upstream"
	"github.com/gatekeeper/gatekeeper/protocol"
	"github.com/gatekeeper/gatekeeper/shapecache"
)

// maxLandings is how many flights a request follows in vain before it goes alone.
// A resource that succeeds and yet never comes to exist would otherwise be served
// to one client at a time.
const maxLandings = 2

// A bid is a request's part in finding or creating a resource that is not ready.
type bid struct {
	member *shapecache.Member
	check  *upstream.Check // nil unless the resource may have survived
	// withdraw ends the request's support, and that of its party.
	withdraw, disband func()

	doubted   time.Time     // the upstream's last doubt, when the check joined
	asked     bool          // the policy has allowed it
	settle    func(Outcome) // the policy's, until it has been called
	trial     bool          // it is sent to see whether the upstream is back
	second    bool          // it is sent beside an overdue leader, whose permit stands for it
	created   string        // the new handle that a probe has named
	concluded bool
}

// openBid adds the request to its resource's flight, if that has room.
func (r *request) openBid() bool {
	key := shapecache.Key(r.shape.Key)
	if r.landings >= maxLandings {
		_, _ = rand.Read(key[:]) // never fails
	}
	if m := r.instance.flights.Join(key, r.gate.Limits().MaxWaiters, r.wait.wake); m != nil {
		r.bid = &bid{member: m}
	}
	return r.bid != nil
}

// closeBid ends the bid, if no answer has, and lets the next request lead.
func (r *request) closeBid() {
	if b := r.bid; b != nil {
		r.bid = nil
		defer b.member.Leave()
		b.endCheck(upstream.Inconclusive)
		b.endSupport()
		b.report(Outcome{})
	}
}

// support makes the clients who wait for the resource count in the order: those in
// the request's party, and the request's own if it only follows.
func (r *request) support(own bool) {
	b, bucket, job := r.bid, r.instance.initial, r.ticket()
	if own && b.withdraw == nil {
		b.withdraw = bucket.Support(r.sign(job, r.sender()))
	}
	if r.party != nil && b.disband == nil {
		b.disband = r.party.enlist(func(follower *http.Request) func() { return bucket.Support(r.sign(job, follower)) })
	}
}

func (b *bid) endSupport() {
	for _, end := range []*func(){&b.withdraw, &b.disband} {
		if *end != nil {
			(*end)()
			*end = nil
		}
	}
}

// overtaken reports whether the grounds on which r got its permit have gone.
func (b *bid) overtaken(r *request) bool {
	s := r.instance.State()
	return s.Holding && !b.trial && r.guarded || r.class != admission.Initial && !s.Doubted.Equal(b.doubted)
}

func (b *bid) start() {
	if b.check != nil {
		b.check.Start()
	}
}

func (b *bid) endCheck(result upstream.Result) {
	if b != nil && b.check != nil {
		b.check.End(result)
	}
}

// report tells the policy how the creation went. Only the first call counts. It
// must come before the client's next request can lead.
func (b *bid) report(o Outcome) {
	if settle := b.settle; settle != nil {
		b.settle = nil
		settle(o)
	}
}

// survived reports whether handle is one that the gate or the client knew.
func (a *attempt) survived(handle string) bool {
	r := a.request
	return handle != "" && a.bid.createdHandle() == "" && (r.entry.Has(handle) || handle == r.shape.Handle)
}

func (b *bid) createdHandle() string {
	if b == nil {
		return ""
	}
	return b.created
}

// mismatched notes that the resource had to be created, under handle.
func (a *attempt) mismatched(handle string) {
	a.bid.created = handle
	a.bid.endCheck(upstream.Mismatched)
	a.instance.Lost(a.request.entry)
}

// conclude ends a bid with its answer. It tells the cache, the policy, the flight
// and the scheduler how it went, and reports whether the resource exists.
func (a *attempt) conclude(answer protocol.Answer, lesson protocol.Lesson) (exists bool) {
	r, b := a.request, a.bid
	if b.concluded {
		return false
	}
	b.concluded = true
	defer b.member.Leave()
	defer b.endSupport()
	lesson.Handle = cmp.Or(lesson.Handle, b.created)
	if lesson.Verdict == protocol.Exists && b.created != "" && lesson.Handle != b.created {
		answer.Status, lesson.Verdict = http.StatusServiceUnavailable, protocol.Gone // the first handle is dead already
	}

	signal := admission.Neutral
	switch exists = lesson.Verdict == protocol.Exists; {
	case exists && a.survived(lesson.Handle):
		r.entry.Learn(lesson.Handle)
		if !r.entry.Outdated() && (r.shape.Probe || r.entry.Has(lesson.Handle)) {
			b.endCheck(upstream.Matched)
		}
		b.report(Outcome{Status: answer.Status})
	case exists:
		if signal = admission.Created; lesson.Handle != "" {
			a.mismatched(lesson.Handle)
		}
		r.entry.Learn(lesson.Handle)
		b.report(Outcome{Status: answer.Status, Created: true})
		a.instance.measure(time.Since(a.info.Load().Since))
		a.awaitSnapshot(lesson.Handle)
	case protocol.Overloaded(answer.Status):
		signal = admission.Overloaded
		b.endCheck(upstream.Mismatched)
		b.report(Outcome{Status: answer.Status, Excused: a.excused(answer, lesson)})
		r.entry.Forget()
	default:
		if time.Since(a.first.Since) >= hangsAfter { // a token may have expired over its snapshot
			signal = admission.Overloaded
		}
		b.report(Outcome{Status: answer.Status})
		b.member.Reject()
	}
	if b.endCheck(upstream.Inconclusive); exists {
		b.member.Land(shapecache.Found)
	}
	a.whileOpen(func() {
		a.handle = lesson.Handle
		a.permit.Answered(signal)
	})
	return exists
}

// excused reports whether a failure is known to be none of the resource's doing.
func (a *attempt) excused(answer protocol.Answer, lesson protocol.Lesson) bool {
	u := a.instance
	return lesson.Verdict == protocol.Busy || answer.Status == http.StatusTooManyRequests || a.request.entry.Outdated() ||
		answer.Unavailable() && (u.State().Health != protocol.Up || u.initial.Stats().Congested)
}
