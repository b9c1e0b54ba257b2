package sim

import (
	"net/http"
	"sync/atomic"

	"github.com/go-chi/chi/v5/middleware"
)

// Balancer is a load balancer in front of an [Electric], as an [http.Handler].
// Its own connections outlive the backend's: a request that the backend drops
// gets 502, and one that finds it stopped gets 503.
type Balancer struct {
	backend atomic.Pointer[Electric]
}

// NewBalancer returns a balancer that sends everything to backend.
func NewBalancer(backend *Electric) *Balancer {
	b := new(Balancer)
	b.Switch(backend)
	return b
}

// Switch sends new requests to backend. Those in flight stay where they are.
func (b *Balancer) Switch(backend *Electric) { b.backend.Store(backend) }

func (b *Balancer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	backend := b.backend.Load()
	backend.mu.Lock()
	stopped := backend.life.Err() != nil
	backend.mu.Unlock()
	if stopped {
		http.Error(w, "no healthy upstream", http.StatusServiceUnavailable)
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
