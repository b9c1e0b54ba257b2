package sim

import (
	"net/http"
	"slices"
	"strconv"
	"sync"

	"github.com/go-chi/chi/v5/middleware"
)

// stickyCookie names the backend that a client is to stay with.
const stickyCookie = "backend"

// Balancer is a load balancer in front of instances of [Electric], as an
// [http.Handler]. Its own connections outlive theirs: a request that a backend
// drops gets 502, and one that finds none listening gets 503.
//
// With several backends it deals clients out in turn, and keeps each to its
// backend by a cookie.
type Balancer struct {
	mu       sync.Mutex
	known    []*Electric // a cookie is an index into this
	backends []*Electric
	turn     int
	failure  int
}

// NewBalancer returns a balancer for the backends.
func NewBalancer(backends ...*Electric) *Balancer {
	b := new(Balancer)
	b.Switch(backends...)
	return b
}

// Switch sends new requests to the backends. Those in flight stay where they are.
func (b *Balancer) Switch(backends ...*Electric) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.backends, b.known = backends, append(b.known, backends...)
}

// Fail answers every new request with status, on any path, as a router does that
// has lost its route: Traefik's is 404. Status 0 ends that.
func (b *Balancer) Fail(status int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failure = status
}

func (b *Balancer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	backend, failure := b.pick(w, r)
	if backend == nil {
		http.Error(w, "no healthy upstream", failure)
		return
	}

	answer := middleware.NewWrapResponseWriter(w, r.ProtoMajor)
	defer func() {
		switch cause := recover(); {
		case cause == nil:
		case cause == http.ErrAbortHandler && answer.Status() == 0: //nolint:errorlint // a panic value, compared as net/http does
			clear(w.Header())
			http.Error(w, "bad gateway", http.StatusBadGateway)
		default:
			panic(cause)
		}
	}()
	backend.ServeHTTP(answer, r)
}

// pick returns the backend for r, or else the status to answer with.
func (b *Balancer) pick(w http.ResponseWriter, r *http.Request) (backend *Electric, failure int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	running := slices.DeleteFunc(slices.Clone(b.backends), (*Electric).unreachable)
	switch {
	case b.failure != 0:
		return nil, b.failure
	case len(running) == 0:
		return nil, http.StatusServiceUnavailable
	case len(b.backends) == 1:
		return running[0], 0
	}
	name := func(e *Electric) string { return strconv.Itoa(slices.Index(b.known, e)) }
	if cookie, err := r.Cookie(stickyCookie); err == nil {
		if i := slices.IndexFunc(running, func(e *Electric) bool { return name(e) == cookie.Value }); i >= 0 {
			return running[i], 0
		}
	}
	b.turn++
	backend = running[b.turn%len(running)]
	http.SetCookie(w, &http.Cookie{Name: stickyCookie, Value: name(backend), Path: "/"})
	return backend, 0
}
