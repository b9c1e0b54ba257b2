package admission

import (
	"net/http"
	"net/http/httptest"
	"testing"

	chimiddleware "github.com/go-chi/chi/v5/middleware"
)

// BenchmarkAcquireRelease sets a bucket beside chi's Throttle, each around nothing.
func BenchmarkAcquireRelease(b *testing.B) {
	bucket := NewBucket(DefaultLimits().For(Existing))
	throttle := chimiddleware.Throttle(10_000)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(b.Context(), http.MethodGet, "/", nil)

	for _, peer := range []struct {
		name string
		once func()
	}{
		{"bucket", func() {
			if p, err := bucket.Acquire(r.Context(), Ticket{}); err == nil {
				p.Release()
			}
		}},
		{"throttle", func() { throttle.ServeHTTP(w, r) }},
	} {
		b.Run("alone/"+peer.name, func(b *testing.B) {
			for b.Loop() {
				peer.once()
			}
		})
		b.Run("contended/"+peer.name, func(b *testing.B) {
			b.SetParallelism(8)
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					peer.once()
				}
			})
		})
	}
}
