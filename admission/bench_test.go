package admission

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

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

// BenchmarkQueue serves one waiter and queues another, behind a backlog.
func BenchmarkQueue(b *testing.B) {
	for _, crowd := range []struct {
		name              string
		perClient, tables int
	}{
		{"one job each", 1, 12},
		{"ten jobs each", 10, 12},
		{"one client", math.MaxInt, 12},
		{"a table each", 1, math.MaxInt},
	} {
		for _, waiters := range []int{2000, 200_000} {
			b.Run(fmt.Sprint(crowd.name, "/", waiters), func(b *testing.B) {
				bucket := NewBucket(Settings{Limit: 1, Floor: 1, Target: time.Hour, MaxWaiters: 2 * waiters})
				n := 0
				enter := func() *Permit {
					n++
					p, _ := bucket.enter(Ticket{Client: strconv.Itoa(n / crowd.perClient), Job: uint64(n), Kind: Kind{Table: strconv.Itoa(n % crowd.tables)}})
					return p
				}
				p := enter()
				for range waiters {
					enter()
				}
				for b.Loop() {
					enter()
					p.Answered(Created)
					p.Release()
					bucket.mu.Lock()
					for k := range bucket.busy {
						p = k.running.first.value
					}
					bucket.mu.Unlock()
				}
				bucket.Configure(Settings{})
				p.Release()
			})
		}
	}
}
