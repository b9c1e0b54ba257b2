package middleware

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/go-chi/chi/v5"

	"github.com/gatekeeper/gatekeeper/middleware/internal/response"
	"github.com/gatekeeper/gatekeeper/middleware/internal/upstream"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// healthOff is the [Options.HealthPath] with which health is asked nowhere.
const healthOff = "off"

// Watch asks for the upstream's health at once and then every 2s, until ctx ends,
// so that [Gate.Status] is true while the gate is idle or paused too. Without it the
// gate asks only when it has cause to.
func (g *Gate) Watch(ctx context.Context) {
	upstream.Watch(ctx, func() *upstream.Upstream { return g.current().Upstream })
}

// A forwarder passes on a request for any path, as package proxy does.
type forwarder interface{ Forwards() }

// A mount is one handler that the gate stands before. Without [Options.Health], it
// becomes the health target if it is known to take any path: because it says so, or
// because it is the gate's only one, and no router has chosen it.
type mount struct {
	gate    *Gate
	next    http.Handler
	settled atomic.Bool
}

func (g *Gate) mount(next http.Handler) *mount {
	m := &mount{gate: g, next: next}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.mounts++
	if _, ok := next.(forwarder); ok && g.opts.Health == nil {
		g.adoptLocked(next)
	}
	return m
}

// offerHealth is called with each request. Only the first matters.
func (m *mount) offerHealth(r *http.Request) {
	if m.settled.Load() {
		return
	}
	g := m.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	if m.settled.Store(true); g.mounts == 1 && !routed(r) && !g.opts.DryRun {
		g.adoptLocked(m.next)
	}
}

// adoptLocked makes h the first instance's health target, unless that has one.
func (g *Gate) adoptLocked(h http.Handler) {
	if first := g.first; first != nil {
		g.first = nil
		first.SetTarget(g.healthTarget(h))
	}
}

// healthTarget returns the way to ask h for health, or nil if there is none. The
// request is always the same, and carries nothing of any client's.
func (g *Gate) healthTarget(h http.Handler) upstream.Target {
	if h == nil || g.opts.HealthPath == healthOff || g.opts.Exists != nil {
		return nil
	}
	method, target := g.opts.Protocol.HealthCheck()
	if g.opts.HealthPath != "" {
		method, target = http.MethodGet, g.opts.HealthPath
	}
	return func(ctx context.Context) (a protocol.Answer, err error) {
		err = upstream.ErrInconclusive // a panic shows nothing of the upstream
		defer g.logPanic()
		var fault Fault
		ctx = context.WithValue(ctx, faultKey{}, &fault)
		ctx = context.WithValue(ctx, chi.RouteCtxKey, chi.NewRouteContext())
		path, query, _ := strings.Cut(target, "?")
		r := &http.Request{
			Method: method, URL: &url.URL{Path: path, RawQuery: query}, RequestURI: target, Host: "localhost",
			Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: http.Header{}, Body: http.NoBody,
		}
		a = response.Record(h, r.WithContext(ctx))
		switch fault {
		case Unreachable:
			return a, upstream.ErrUnreachable
		case Exhausted:
			return a, upstream.ErrInconclusive
		default:
			return a, nil
		}
	}
}
