package middleware

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"sync/atomic"

	"github.com/gatekeeper/gatekeeper/middleware/internal/handover"
	"github.com/gatekeeper/gatekeeper/middleware/internal/response"
	"github.com/gatekeeper/gatekeeper/middleware/internal/upstream"
	"github.com/gatekeeper/gatekeeper/protocol"
	"github.com/gatekeeper/gatekeeper/shapecache"
)

// A switchSide is an instance as a [handover.Instance].
type switchSide struct {
	instance *instance
	status   atomic.Int64 // of the last answer to a health check
	// reach stands in for the health check where that is turned off.
	reach func(context.Context) bool
}

func (s *switchover) openTarget(opts SwitchOptions) *switchSide {
	g, health := s.gate, opts.Health
	if health == nil {
		health = opts.To
	}
	marked := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set(markHeader, s.id)
		health.ServeHTTP(w, r)
	})
	side := &switchSide{instance: g.newInstance(opts.To, nil)}
	check := g.healthTarget(marked)
	if check == nil {
		side.reach = func(ctx context.Context) bool { return g.opts.Exists != nil || g.reachable(ctx, marked) }
		return side
	}
	side.instance.SetTarget(func(ctx context.Context) (protocol.Answer, error) {
		a, err := check(ctx)
		status := a.Status
		if errors.Is(err, upstream.ErrUnreachable) || ctx.Err() != nil {
			status = 0
		}
		side.status.Store(int64(status))
		return a, err
	})
	return side
}

// reachable reports whether h gives any answer, to a request that asks for nothing.
func (g *Gate) reachable(ctx context.Context, h http.Handler) bool {
	r, err := http.NewRequestWithContext(ctx, http.MethodOptions, "/", http.NoBody)
	return err == nil && g.ask(h, r).Status != 0
}

// ask sends h a request past the gate. The status is 0 unless the upstream answered.
func (g *Gate) ask(h http.Handler, r *http.Request) protocol.Answer {
	defer g.logPanic()
	var fault Fault
	a := response.Record(h, r.WithContext(context.WithValue(r.Context(), faultKey{}, &fault)))
	if fault != 0 && fault != Stale {
		return protocol.Answer{}
	}
	return a
}

func (s *switchSide) Belief(key protocol.Key) handover.Belief {
	return switchBelief{s.instance.Resolve(key)}
}

func (s *switchSide) Health() protocol.Health { return s.instance.State().Health }

func (s *switchSide) Check(ctx context.Context) (protocol.Health, int) {
	if s.reach != nil && s.status.Load() == 0 {
		if !s.reach(ctx) {
			return protocol.Down, 0
		}
		s.status.Store(http.StatusOK)
	}
	s.instance.Check(ctx)
	return s.Health(), int(s.status.Load())
}

type switchBelief struct{ entry shapecache.Entry }

func (b switchBelief) Known() bool            { return b.entry.State() != shapecache.Unknown }
func (b switchBelief) Has(handle string) bool { return handle != "" && b.entry.Has(handle) }

// A switchTemplate is a template as a [handover.Template].
type switchTemplate struct {
	*template
	of *switchover
}

func (s *switchover) template(r *request) switchTemplate {
	t := r.template()
	t.probe.Header.Set(markHeader, s.id)
	return switchTemplate{t, s}
}

func (t switchTemplate) Probe(ctx context.Context, side handover.Side) handover.Result {
	r, done := t.request(ctx, t.of.gate.probeQuery(t.template))
	defer done()
	return t.result(t.of.gate.ask(t.of.sides[side].instance.handler(&request{next: t.next}), r))
}

func (t switchTemplate) Ensure(ctx context.Context) (handover.Result, error) {
	defer t.of.gate.logPanic() // a panic counts as no answer
	a, err := t.of.gate.ensure(Background(ctx), t.of.sides[handover.Target].instance, t.template, true)
	if why, ok := errors.AsType[refusal](err); ok && Reason(why) != Upstream || ctx.Err() != nil {
		return handover.Result{}, cmp.Or(err, ctx.Err())
	}
	if secret := secretOf(t.probe); a.Status == http.StatusOK && secret != "" {
		t.of.secret.Store(&secret)
	}
	return t.result(a), nil
}

func (t switchTemplate) result(a protocol.Answer) handover.Result {
	return handover.Result{Status: a.Status, Handle: t.of.gate.opts.Protocol.Learn(a).Handle}
}

// withSecret lends r a client's secret, unless it has one.
func (s *switchover) withSecret(r *http.Request) *http.Request {
	if secret := s.secret.Load(); secret != nil && secretOf(r) == "" {
		r = r.Clone(r.Context())
		r.URL.RawQuery += "&secret=" + url.QueryEscape(*secret)
	}
	return r
}

// secretOf returns the one credential that is a deployment's and not a user's.
func secretOf(r *http.Request) string {
	query := r.URL.Query()
	return cmp.Or(query.Get("secret"), query.Get("api_secret"))
}
