package sim

import (
	"net/http"
	"sync"
	"time"

	"github.com/felixge/httpsnoop"

	"github.com/gatekeeper/gatekeeper/internal/pause"
)

// Delay puts h a round trip away, for tests that call handlers and have no
// connections. A request takes half of it to arrive, and the start of its answer
// the other half. [ServerOptions.RoundTrip] is the closer model.
func Delay(h http.Handler, roundTrip time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if pause.For(r.Context(), roundTrip/2) != nil {
			panic(http.ErrAbortHandler)
		}
		travel := sync.OnceFunc(func() { _ = pause.For(r.Context(), roundTrip/2) })
		defer travel()
		h.ServeHTTP(httpsnoop.Wrap(w, httpsnoop.Hooks{
			WriteHeader: func(next httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc {
				return func(status int) { travel(); next(status) }
			},
			Write: func(next httpsnoop.WriteFunc) httpsnoop.WriteFunc {
				return func(p []byte) (int, error) { travel(); return next(p) }
			},
		}), r)
	})
}
