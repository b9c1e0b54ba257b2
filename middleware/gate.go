package middleware

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/trace"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/protocol"
	"github.com/gatekeeper/gatekeeper/shapecache"
)

// A Gate admits the requests for one upstream. It is safe for concurrent use.
// It keeps no goroutine running, so one that is no longer needed can be dropped;
// [Gate.Drain] ends its work in good order.
type Gate struct {
	opts    Options
	tracer  trace.Tracer // nil: follow the request's span
	buckets []*admission.Bucket
	cache   *shapecache.Cache
	flights shapecache.Flights
	lookups lookups

	holders        holders
	watching       atomic.Bool // a sweep of the holders is due
	surprises      surprises
	polls, resends ramp
	checker        checker

	draining   context.Context // done once Drain has been called
	startDrain context.CancelFunc

	// Requests read these without a lock. Writers replace them under mu.
	mu        sync.Mutex
	state     atomic.Pointer[state]
	observers atomic.Pointer[[]Observer]
}

// New returns a gate, or an error that names each bad option.
func New(opts Options) (*Gate, error) {
	opts, err := opts.complete()
	if err != nil {
		return nil, fmt.Errorf("middleware: %w", err)
	}
	g := &Gate{opts: opts, cache: shapecache.New()}
	if opts.TracerProvider != nil {
		g.tracer = opts.TracerProvider.Tracer(tracerName)
	}
	for _, class := range admission.Classes() {
		g.buckets = append(g.buckets, admission.NewBucket(opts.Limits.For(class)))
	}
	g.lookups.slots = admission.NewBucket(lookupSettings(opts.Limits))
	g.draining, g.startDrain = context.WithCancel(context.Background())
	g.state.Store(newState(opts.Limits))
	g.observers.Store(new([]Observer))
	return g, nil
}

// Handler puts the gate in front of next. One gate may guard many routes, which
// then share its limits.
func (g *Gate) Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch shape := g.identify(r); shape.Kind {
		case protocol.Pass:
			next.ServeHTTP(w, r)
		case protocol.Delete:
			g.serveDelete(next, w, r, shape.Key)
		default:
			v := &visit{gate: g, next: next, w: w, r: r, shape: shape, isPoll: g.opts.Protocol.IsPoll(r)}
			v.serve()
		}
	})
}
