package sim

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"
)

// Bandit's limits on a request.
const (
	maxRequestLine = 10_000
	maxHeaders     = 50
)

// An exchange is one request on its way through the service.
type exchange struct {
	*Electric
	w    http.ResponseWriter
	r    *http.Request
	life context.Context // of the service that accepted the request

	permit *int // the counter that this exchange holds one of
	request
	shape *shape
}

// ServeHTTP answers as Electric does. A dropped connection is a panic with
// [http.ErrAbortHandler].
func (e *Electric) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	e.mu.Lock()
	x := &exchange{Electric: e, w: w, r: r, life: e.life}
	health := e.health
	e.mu.Unlock()
	x.abortIfStopped()
	if e.opts.OnRequest != nil {
		e.opts.OnRequest(r)
	}

	switch path := route(r.URL); {
	case len(r.URL.RequestURI()) > maxRequestLine:
		w.WriteHeader(http.StatusRequestURITooLong)
	case len(r.Header) > maxHeaders:
		w.WriteHeader(http.StatusRequestHeaderFieldsTooLarge)
	case path == "":
		w.WriteHeader(http.StatusOK)
	case path == "/v1/health":
		status := http.StatusAccepted
		if health == Active {
			status = http.StatusOK
		}
		x.reply(status, "no-cache, no-store, must-revalidate", fmt.Sprintf(`{"status":%q}`, health))
	case path == "/v1/shape":
		x.dispatch()
	default:
		http.NotFound(w, r)
	}
}

func (x *exchange) dispatch() {
	p := parseQuery(x.r.URL.RawQuery)
	x.count(&x.stats.Requests, 1)
	switch x.r.Method {
	case http.MethodOptions:
		x.allowOrigin()
		x.w.Header().Set("Access-Control-Allow-Headers", x.r.Header.Get("Access-Control-Request-Headers"))
		x.w.Header().Set("Access-Control-Max-Age", "86400")
		x.w.WriteHeader(http.StatusNoContent)
	case http.MethodDelete:
		if x.authorize(p) {
			x.deleteShape(p)
		}
	case http.MethodGet, http.MethodHead, http.MethodPost:
		// Electric's order of work. Each step answers the request if it says no.
		defer x.release()
		if x.authorize(p) && x.admit(p) && x.awaitReady(p) && x.load(p) && x.awaitSnapshot() {
			x.serve()
		}
	default:
		http.NotFound(x.w, x.r)
	}
}

func (x *exchange) authorize(p params) bool {
	if x.opts.Secret != "" && cmp.Or(p["secret"], p["api_secret"]) != x.opts.Secret {
		x.reply(http.StatusUnauthorized, "max-age=0, private, must-revalidate", `{"message":"Unauthorized - Invalid API secret"}`)
		return false
	}
	x.allowOrigin()
	return true
}

// admit is Electric's own admission, which believes any registered handle.
func (x *exchange) admit(p params) bool {
	x.mu.Lock()
	permit, limit := &x.stats.Initial, x.opts.InitialLimit
	if x.handles[p["handle"]] != nil {
		permit, limit = &x.stats.Existing, x.opts.ExistingLimit
	}
	if p["offset"] == "now" {
		x.stats.Probes++
	}
	if *permit < limit {
		*permit++
		x.permit = permit
	} else {
		x.stats.Refused++
	}
	x.mu.Unlock()

	if x.permit == nil {
		x.w.Header().Set("Electric-Internal-Known-Error", "true")
		x.unavailable(6+rand.N(5), `{"code":"concurrent_request_limit_exceeded","message":"Concurrent request limit exceeded, please retry"}`)
	}
	return x.permit != nil
}

func (x *exchange) release() {
	if x.permit != nil {
		x.count(x.permit, -1)
		x.permit = nil
	}
}

func (x *exchange) awaitReady(p params) bool {
	x.mu.Lock()
	health, healthy := x.health, x.healthy
	readable := health == Waiting && x.findLocked(p.definition()) != nil
	x.mu.Unlock()
	if readable || x.wait(healthy, readinessWait) {
		return true
	}
	x.unavailable(5, `{"message":"Timeout waiting for the service to be ready"}`)
	return false
}

// load validates the request, finds or registers its shape, and checks the
// handle: all before the snapshot has started.
func (x *exchange) load(p params) bool {
	if x.r.Method == http.MethodPost && p.mergeBody(x.r.Body) != nil {
		x.badRequest(invalid{"body", "is not a JSON object"})
		return false
	}
	var bad *invalid
	if x.request, bad = p.validate(x.r.Method); bad != nil {
		x.badRequest(*bad)
		return false
	}
	cost := x.cost(x.def.Shape)
	if cost.Reject {
		x.badRequest(invalid{"table", "does not exist"})
		return false
	}

	x.mu.Lock()
	resumes := !x.fromStart() && !x.fromNow()
	if x.shape = x.findLocked(x.def); x.shape == nil && x.life.Err() == nil {
		x.shape = x.createLocked(x.def, cost)
		if resumes {
			x.stats.Unawaited++
		}
	}
	x.mu.Unlock()
	x.abortIfStopped()

	x.seen = max(x.seen, x.shape.base)
	if resumes && x.handle != x.shape.handle {
		x.mustRefetch(x.shape.handle)
		return false
	}
	return true
}

func (e *Electric) findLocked(def definition) *shape { return e.tables[def.Table][def] }

func (x *exchange) awaitSnapshot() bool {
	initial := x.permit == &x.stats.Initial
	if x.fromNow() && !initial && !x.subset {
		return true
	}
	if !x.wait(x.shape.started, readerWait) {
		x.reply(http.StatusInternalServerError, noStore, `{"message":"Timeout waiting for the snapshot to start"}`)
		return false
	}
	if initial {
		x.release()
		x.permit = &x.stats.Existing
		x.count(x.permit, 1)
	}
	return true
}

func (x *exchange) deleteShape(p params) {
	if !x.opts.AllowDelete {
		x.reply(http.StatusMethodNotAllowed, noStore, `{"message":"DELETE not allowed"}`)
		return
	}
	x.mu.Lock()
	s := x.handles[p["handle"]]
	if p["table"] != "" {
		s = x.findLocked(p.definition())
	}
	status := http.StatusAccepted
	switch {
	case s == nil:
		status = http.StatusNotFound
	case cmp.Or(p["handle"], s.handle) != s.handle:
		status = http.StatusBadRequest
	default:
		x.removeLocked(s, http.StatusConflict)
	}
	x.mu.Unlock()
	x.reply(status, "no-cache", "")
}

// wait reports whether event came within limit. Electric does not notice that
// an HTTP/1.1 client has left, so the handler of one that has returns while its
// permit stays out for the rest of the wait.
func (x *exchange) wait(event <-chan struct{}, limit time.Duration) bool {
	defer x.abortIfStopped()
	if closed(event) || limit <= 0 {
		return closed(event)
	}
	timeout := time.NewTimer(limit)
	select {
	case <-event:
		timeout.Stop()
		return true
	case <-timeout.C:
	case <-x.life.Done():
	case <-x.r.Context().Done():
		ghost := &exchange{Electric: x.Electric, life: x.life, permit: x.permit}
		x.permit = nil
		go ghost.linger(event, timeout)
	}
	return false
}

func (x *exchange) linger(event <-chan struct{}, timeout *time.Timer) {
	defer x.release()
	select {
	case <-event:
	case <-timeout.C:
	case <-x.life.Done():
	}
}

func (x *exchange) abortIfStopped() {
	if x.life.Err() != nil {
		panic(http.ErrAbortHandler)
	}
}
