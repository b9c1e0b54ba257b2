package sim

import (
	"cmp"
	"fmt"
	"net/http"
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
	life *life // of the service that accepted the request

	permit   *int // the counter that this exchange holds one of
	underWay bool // it counts among its life's requests
	request
	shape *shape
	seen  int // how many of the log's writes the client has

	mishap   Mishap // what is to happen to the body
	withheld []byte // that body, until it is complete
	lost     bool   // a LostPoll has struck it while parked; guarded by the mutex
}

// ServeHTTP answers as Electric does. A dropped connection is a panic with
// [http.ErrAbortHandler].
func (e *Electric) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{Electric: e, w: w, r: r}
	defer x.leave()
	x.arrive()
	path := route(r.URL)
	if path == "/v1/shape" && x.takeOnArrival(LostRequest) {
		x.hang()
	}
	if e.opts.OnRequest != nil {
		e.opts.OnRequest(r)
	}

	switch {
	case len(r.URL.RequestURI()) > maxRequestLine:
		w.WriteHeader(http.StatusRequestURITooLong)
	case len(r.Header) > maxHeaders:
		w.WriteHeader(http.StatusRequestHeaderFieldsTooLarge)
	case path == "":
		w.WriteHeader(http.StatusOK)
	case path == "/v1/health":
		status, health := http.StatusAccepted, e.currentHealth()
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

// arrive counts the request as under way, or drops it if nothing listens.
func (x *exchange) arrive() {
	x.mu.Lock()
	x.life = x.Electric.life
	if x.life.listening() {
		x.underWay = true
		x.life.requests++
	}
	x.mu.Unlock()
	if !x.underWay {
		panic(http.ErrAbortHandler)
	}
	x.awaitResume()
}

// leave ends the request as far as the instance knows. A second call does nothing.
func (x *exchange) leave() {
	x.release()
	if !x.underWay {
		return
	}
	x.underWay = false
	x.mu.Lock()
	defer x.mu.Unlock()
	x.life.requests--
	x.stopIfDrainedLocked(x.life)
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
		if p.flag("live") && !p.sse() && x.takeOnArrival(LostPoll) {
			x.hang()
		}
		// Electric's order of work. Each step answers the request if it says no.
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
		x.unavailable(6+x.random(5), `{"code":"concurrent_request_limit_exceeded","message":"Concurrent request limit exceeded, please retry"}`)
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
	health, healthy := x.healthLocked(), x.healthy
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
	unknown := x.shape != nil && !x.knowsLocked(x.shape)
	x.mu.Unlock()
	x.abortIfStopped()

	if unknown && !x.fromNow() && !x.subset {
		x.mustRefetch("")
		return false
	}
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
