package middleware

import (
	"net/http"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/protocol"
	"github.com/gatekeeper/gatekeeper/shapecache"
)

// learn takes in the answer to the client's own request.
func (x *exchange) learn(a protocol.Answer) {
	hosted := x.gate.opts.Exists != nil
	if x.creation == nil && (hosted || x.info.Class == admission.Subset) {
		return
	}
	lesson := x.gate.opts.Protocol.Learn(a)
	if x.shape.Kind == protocol.Subset {
		lesson.Verdict = protocol.Unknown // its body may name another resource
	}
	if x.creation != nil {
		x.conclude(a, lesson)
	} else {
		x.confirm(lesson)
	}
}

// conclude ends a creation: it tells the cache, the policy, the flight and the
// adaptive limit how it went.
func (x *exchange) conclude(a protocol.Answer, lesson protocol.Lesson) {
	g, c := x.gate, x.creation
	defer c.seat.Leave()
	x.handle = lesson.Handle
	signal := admission.Neutral
	switch {
	case lesson.Verdict == protocol.Exists:
		if g.opts.Exists == nil {
			x.seen = x.seen.Learn(lesson.Handle)
		}
		g.lookups.outdate(x.shape.Key)
		created := lesson.Handle == "" || lesson.Handle != x.shape.Handle
		if created {
			signal = admission.Created
		}
		c.report(Outcome{Status: a.Status, Created: created})
		c.seat.Land()
	case overloaded(a.Status):
		signal = admission.Overloaded
		c.report(Outcome{Status: a.Status, Excused: x.excused(a, lesson)})
	default:
		c.report(Outcome{Status: a.Status})
		c.seat.Reject()
	}
	x.permit.Answered(signal)
}

// excused reports whether a failure is known to be none of the resource's doing.
func (x *exchange) excused(a protocol.Answer, lesson protocol.Lesson) bool {
	g := x.gate
	return lesson.Verdict == protocol.Busy || a.Status == http.StatusTooManyRequests ||
		g.opts.Exists == nil && x.overtaken() ||
		a.Unavailable() && (g.state.Load().health != protocol.Up || g.buckets[admission.Initial].Stats().Congested)
}

// confirm holds an answer about a resource against what the cache believed.
func (x *exchange) confirm(lesson protocol.Lesson) {
	x.handle = lesson.Handle
	x.gate.surprises.answers.Add(1)
	switch named := lesson.Verdict == protocol.Exists || lesson.Verdict == protocol.Moved; {
	case !x.seen.Ready(): // only a dry run reads what it has not seen
		if lesson.Verdict == protocol.Exists {
			x.seen.Learn(lesson.Handle)
		}
	case named && (lesson.Handle == "" || x.seen.Has(lesson.Handle)):
		x.seen.Confirm() // at most, the client is behind
	case named:
		x.surprise()
	case lesson.Verdict == protocol.Gone:
		x.seen.Forget()
	}
}

// overloaded reports whether a status is one that too much load may cause.
func overloaded(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests
}

// serveDelete passes a DELETE on, and forgets its resource if it succeeds.
func (g *Gate) serveDelete(next http.Handler, w http.ResponseWriter, r *http.Request, key protocol.Key) {
	d := &deletion{ResponseWriter: w, cache: g.cache, key: shapecache.Key(key)}
	next.ServeHTTP(d, r)
	d.answered(http.StatusOK)
}

type deletion struct {
	http.ResponseWriter
	cache *shapecache.Cache
	key   shapecache.Key
	done  bool
}

func (d *deletion) WriteHeader(status int) {
	d.answered(status)
	d.ResponseWriter.WriteHeader(status)
}

func (d *deletion) Unwrap() http.ResponseWriter { return d.ResponseWriter }

func (d *deletion) answered(status int) {
	if d.done || status < http.StatusOK {
		return
	}
	if d.done = true; status < http.StatusMultipleChoices {
		d.cache.Resolve(d.key).Forget()
	}
}
