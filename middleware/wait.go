package middleware

import (
	"context"
	"encoding/binary"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/shapecache"
)

// briefWait is how long a request may wait for a lookup or in a wave even where
// MaxWait is zero. Those waits last a round trip, and stand for no overload.
const briefWait = 5 * time.Second

// errWoken ends a wait whose grounds have changed.
var errWoken = errors.New("what the request waited for has changed")

type (
	backgroundKey struct{}
	waitedKey     struct{}
)

// Background marks the requests that carry the returned context as the host's
// own, such as those that warm resources. They wait behind every client, for as
// long as their context lasts, and are not put to the [Policy].
func Background(ctx context.Context) context.Context {
	return context.WithValue(ctx, backgroundKey{}, true)
}

// IsBackground reports whether ctx has been marked by [Background].
func IsBackground(ctx context.Context) bool { return ctx.Value(backgroundKey{}) != nil }

// Waited tells the gate that a request has been kept waiting for d before it
// came, which then counts against MaxWait.
func Waited(ctx context.Context, d time.Duration) context.Context {
	return context.WithValue(ctx, waitedKey{}, d)
}

// A waiter is a request's one budget of waiting, and the way to wake it.
type waiter struct {
	since    time.Time // when it first waited
	spent    time.Duration
	reported time.Duration // the part of that which earlier permits have reported
	spared   bool          // only a dry run has let it in at once

	mu     sync.Mutex
	woken  bool
	cancel context.CancelCauseFunc // of the wait under way
}

// wake ends the wait under way with errWoken, or else the next one.
func (w *waiter) wake() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.woken = w.cancel == nil; !w.woken {
		w.cancel(errWoken)
	}
}

func (w *waiter) listen(cancel context.CancelCauseFunc) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.cancel = cancel; w.woken && cancel != nil {
		w.woken = false
		cancel(errWoken)
	}
}

// await runs block with a context that ends when the request may wait no longer:
// its budget is used up, the gate drains, parent has ended, or it is woken. Where
// MaxWait is zero, least is the budget.
func (r *request) await(parent context.Context, least time.Duration, block func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(parent)
	defer cancel(nil)
	budget := r.gate.Limits().MaxWait
	if budget == 0 {
		budget = least
	}
	before, _ := ctx.Value(waitedKey{}).(time.Duration)
	switch left := budget - before - r.wait.spent; {
	case r.own, r.background():
	case budget == 0:
		cancel(refusal(Full))
	case left <= 0:
		cancel(refusal(Timeout))
	default:
		defer time.AfterFunc(left, func() { cancel(refusal(Timeout)) }).Stop()
	}
	steering := r.steering.ctx
	defer context.AfterFunc(steering, func() { cancel(context.Cause(steering)) })()
	r.wait.listen(cancel)
	defer r.wait.listen(nil)

	start := time.Now()
	if r.wait.since.IsZero() {
		r.wait.since = start.Add(-before)
	}
	r.delayed = true
	r.party.note(func(t *Trip) { t.Sent = time.Time{} })
	err := block(ctx)
	r.wait.spent += time.Since(start)
	r.party.note(func(t *Trip) { t.Waited = r.wait.spent })
	r.traceWait(start)
	if errors.Is(err, admission.ErrFull) {
		return refusal(Full)
	}
	return err
}

// acquire takes a permit from b, and says whether it had to wait for it.
func (r *request) acquire(b *admission.Bucket, t admission.Ticket) (permit *admission.Permit, waited bool, err error) {
	if permit = b.Try(t); permit != nil {
		return permit, false, nil
	}
	if !r.mayWait() {
		return nil, false, refusal(Full)
	}
	err = r.await(r.in.Context(), 0, func(ctx context.Context) (err error) {
		permit, err = b.Acquire(ctx, r.sign(t, r.sender()))
		return err
	})
	return permit, true, err
}

// follow waits for as long as the request is a follower in its flight.
func (r *request) follow(m *shapecache.Member, least time.Duration) (shapecache.Role, error) {
	for m.Role() == shapecache.Following {
		err := r.await(r.in.Context(), least, func(ctx context.Context) error {
			<-ctx.Done()
			return context.Cause(ctx)
		})
		if !errors.Is(err, errWoken) || r.steered() {
			return shapecache.Following, err
		}
	}
	return m.Role(), nil
}

// mayWait reports whether the settings let the request wait at all.
func (r *request) mayWait() bool { return r.gate.Limits().MaxWait > 0 || r.own || r.background() }

func (r *request) background() bool { return IsBackground(r.in.Context()) }

// ticket says what the request wants. It is signed only for a creation, or for a wait.
func (r *request) ticket() admission.Ticket {
	t := admission.Ticket{Kind: admission.Kind{Table: r.shape.Table, Subquery: r.shape.Subquery}, Lasting: r.shape.Lasting, Since: r.wait.since}
	if r.class == admission.Initial { // one creation serves all its clients
		t.Job = binary.LittleEndian.Uint64(r.shape.Key[:])
	}
	return t
}

// sign says who waits with t: the client of in, at its priority.
func (r *request) sign(t admission.Ticket, in *http.Request) admission.Ticket {
	g := r.gate
	t.Client, t.Background, t.Priority = g.Client(in), r.background(), g.state.Load().tables.Priorities[t.Kind.Table]
	if g.opts.Priority != nil {
		if p, ok := g.opts.Priority(in); ok {
			t.Priority = p
		}
	}
	return t
}
