package middleware

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware/internal/inflight"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// maxName bounds the client's text that is shown to operators.
const maxName = 128

// A Gate admits the requests for one upstream. It is safe for concurrent use.
// It keeps no goroutine running, so one that is no longer needed can be dropped;
// [Gate.Drain] ends its work in good order.
type Gate struct {
	opts   Options
	tracer trace.Tracer // nil: follow the request's span

	resolver resolver
	admitter admitter

	existing, subset *admission.Bucket
	idleSubsets      idleSet
	holders          *inflight.Register[*attempt]
	lastID           atomic.Uint64
	lastPanic        atomic.Pointer[time.Time] // that was logged
	lastDenial       atomic.Pointer[denial]
	switches         switches

	draining   context.Context // done once Drain has been called
	startDrain context.CancelCauseFunc

	// Requests read these without a lock. Writers replace them under mu.
	mu        sync.Mutex
	state     atomic.Pointer[state]
	steering  atomic.Pointer[steering]
	observers atomic.Pointer[[]Observer]

	// Guarded by mu.
	mounts int
	first  *instance // until it has a health target
}

// New returns a gate, or an error that names each bad option.
func New(opts Options) (*Gate, error) {
	opts, err := opts.complete()
	if err != nil {
		return nil, fmt.Errorf("middleware: %w", err)
	}
	bucket := func() *admission.Bucket { return admission.NewBucket(admission.Settings{}) }
	g := &Gate{opts: opts, resolver: learned{}, admitter: enforcing{}, existing: bucket(), subset: bucket()}
	if opts.Exists != nil {
		g.resolver = &hosted{exists: opts.Exists, known: bucket(), unknown: bucket()}
	}
	if opts.DryRun {
		g.admitter = dryRun{}
	}
	if opts.TracerProvider != nil {
		g.tracer = opts.TracerProvider.Tracer(tracerName)
	}

	g.holders = inflight.New(opts.sweepInterval(), g.sweep)
	g.draining, g.startDrain = context.WithCancelCause(context.Background())
	g.state.Store(newState(opts))
	g.steering.Store(new(steering))
	g.observers.Store(new([]Observer))
	g.promote(g.newInstance(nil, opts.Health))
	if opts.Health == nil {
		g.first = g.current()
	}
	return g, nil
}

// Identify says which resource r means to the gate. Its names are fit to be shown.
func (g *Gate) Identify(r *http.Request) protocol.Request {
	shape := g.opts.Protocol.Identify(r)
	if len(g.opts.KeyHeaders) > 0 {
		shape.Key = shape.Key.WithHeaders(r, g.opts.KeyHeaders...)
	}
	shape.Name, shape.Table = shown(shape.Name), shown(shape.Table)
	return shape
}

// KeyHeaders returns [Options.KeyHeaders], in canonical form. The caller must not
// modify them.
func (g *Gate) KeyHeaders() []string { return slices.Clip(g.opts.KeyHeaders) }

// DryRun returns [Options.DryRun].
func (g *Gate) DryRun() bool { return g.opts.DryRun }

// shown returns a client's text as operators see it.
func shown(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxName)], "\uFFFD")
}
