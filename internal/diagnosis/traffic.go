package diagnosis

import (
	"cmp"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

const (
	// A 429, a 503 or a cut this soon after the gate has refused or ended a request
	// is taken for that, on its way to the client or to those who shared the request.
	ownShadow = time.Second

	// A client that leaves sooner than this has changed its mind, not given up.
	gaveUpAfter = 4 * time.Second
)

// Traffic counts what a gate's clients are answered, whether by the upstream, the
// cache, a shared request or the gate itself. A request that succeeds costs one
// allocation and one atomic addition, and one lock while some table is failing.
type Traffic struct {
	gate     *middleware.Gate
	failures failures
	proxies  proxies

	answers     [5]atomic.Int64 // by status class, from 1xx
	cut, failed atomic.Int64
	lastOwn     atomic.Int64 // the gate's last refusal or cut, in Unix nanoseconds
}

// Answers counts responses by the class of their status.
type Answers struct {
	Upgraded    int `json:"1xx"`
	OK          int `json:"2xx"`
	Redirected  int `json:"3xx"`
	ClientError int `json:"4xx"`
	ServerError int `json:"5xx"`

	// Cut counts those of the above whose body broke off.
	Cut int `json:"cut"`
	// Failed counts the requests that met a [Failure].
	Failed int `json:"failed"`
}

// Total counts the responses.
func (a Answers) Total() int { return a.Succeeded() + a.ClientError + a.ServerError }

// Succeeded counts the responses whose status is no error.
func (a Answers) Succeeded() int { return a.Upgraded + a.OK + a.Redirected }

// plus returns a with b added n times.
func (a Answers) plus(n int, b Answers) Answers {
	return Answers{
		a.Upgraded + n*b.Upgraded, a.OK + n*b.OK, a.Redirected + n*b.Redirected,
		a.ClientError + n*b.ClientError, a.ServerError + n*b.ServerError, a.Cut + n*b.Cut, a.Failed + n*b.Failed,
	}
}

// NewTraffic returns the count for a gate that believes the trusted proxies.
func NewTraffic(g *middleware.Gate, trusted []netip.Prefix) *Traffic {
	t := &Traffic{gate: g, proxies: proxies{trusted: trusted}}
	g.Observe(trafficObserver{t})
	return t
}

// Handler counts the answers of next, which should hold all that may answer a
// client. A response counts as it begins, since a stream may last for hours.
func (t *Traffic) Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.proxies.inspect(r)
		counted := &writer{ResponseWriter: w, traffic: t, r: r}
		defer counted.finish()
		next.ServeHTTP(counted, r)
		counted.returned = true
	})
}

// Failures returns the latest failures, newest first.
func (t *Traffic) Failures() []Failure { return t.failures.latest() }

func (t *Traffic) totals() Answers {
	class := func(first int) int { return int(t.answers[first-1].Load()) }
	return Answers{class(1), class(2), class(3), class(4), class(5), int(t.cut.Load()), int(t.failed.Load())}
}

func (t *Traffic) count(r *http.Request, status int) {
	if status >= http.StatusBadRequest && r.Context().Err() != nil {
		return // written to a client that has left
	}
	t.answers[min(status/100, len(t.answers))-1].Add(1)
	if t.isFailure(status) {
		t.fail(r, Answer(strconv.Itoa(status)))
	}
}

func (t *Traffic) isFailure(status int) bool {
	switch status {
	case http.StatusConflict: // how Electric tells a client to fetch a shape again
		return false
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		return !t.ownDoing()
	default:
		return status >= http.StatusBadRequest
	}
}

func (t *Traffic) ownDoing() bool { return time.Since(time.Unix(0, t.lastOwn.Load())) <= ownShadow }

// fail copies what it keeps, or a name would keep its whole URL in memory.
func (t *Traffic) fail(r *http.Request, answer Answer) {
	t.failed.Add(1)
	shape := t.gate.Identify(r)
	f := Failure{Time: time.Now(), Answer: answer, Client: t.gate.Client(r), RequestID: strings.Clone(middleware.RequestID(r))}
	if shape.Kind != protocol.Pass {
		f.Table, f.Key = strings.Clone(TableLabel(shape.Table, shape.Name)), shape.Key.String()
	}
	t.failures.add(f)
}

// TableLabel is how operators see a resource: its normalised table without the
// default schema, or its name if it has no table.
func TableLabel(table, name string) string {
	return cmp.Or(strings.TrimPrefix(table, "public."), name)
}

// trafficObserver tells Traffic what only the gate knows of a request.
type trafficObserver struct{ *Traffic }

func (trafficObserver) Admitted(*http.Request, middleware.Permit) {}
func (trafficObserver) Changed(middleware.Change)                 {}

func (t trafficObserver) Released(r *http.Request, p middleware.Release) {
	switch {
	case p.Background:
	case p.Cut != "" && p.Cut != middleware.CutTimeout:
		t.lastOwn.Store(time.Now().UnixNano())
	case p.Reason == middleware.Done && p.Status != 0 && p.Status < http.StatusBadRequest:
		t.failures.succeed(TableLabel(p.Table, p.Name))
	case p.Reason == middleware.Canceled && awaited(p.Permit) && p.Held >= gaveUpAfter:
		t.fail(r, Unanswered)
	}
}

// Refused leaves as a failure only the refusal that passes on the failure of an
// upstream that is up.
func (t trafficObserver) Refused(_ *http.Request, f middleware.Refusal) {
	if !f.DryRun && (f.Reason != middleware.Upstream || t.gate.Status().Upstream == protocol.Down) {
		t.lastOwn.Store(time.Now().UnixNano())
	}
}
