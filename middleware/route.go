package middleware

import (
	"context"
	"net/http"
	"strings"

	"github.com/go-chi/chi/v5"
)

// A routeMark remembers how far chi had got with a request, which chi records in
// place, so that the next handler can be called again as if for the first time.
type routeMark struct {
	live   *chi.Context // nil without chi
	marked chi.Context
}

func (m *routeMark) set(r *http.Request) {
	if m.live = chi.RouteContext(r.Context()); m.live != nil {
		m.marked = *m.live // routing only appends to its slices
	}
}

func (m *routeMark) rewind() {
	if m.live != nil {
		*m.live = m.marked
	}
}

// reroute makes a router further in see a request of another method.
func reroute(ctx context.Context, method string) {
	if route := chi.RouteContext(ctx); route != nil {
		route.RouteMethod = method
	}
}

// detach returns a context that outlives the request's, with a route of its own.
func (m *routeMark) detach(ctx context.Context) context.Context {
	ctx = context.WithoutCancel(ctx)
	if m.live == nil {
		return ctx
	}
	return context.WithValue(ctx, chi.RouteCtxKey, m.marked.Clone())
}

// routed reports whether a router has chosen r's handler by r's path.
func routed(r *http.Request) bool {
	if route := chi.RouteContext(r.Context()); route != nil && len(route.RoutePatterns) > 0 {
		return true
	}
	return r.Pattern != ""
}

// routedByMethod reports whether it may have done so by r's method too. A
// ServeMux's pattern says so, but chi's does not.
func routedByMethod(r *http.Request) bool {
	return routed(r) && (chi.RouteContext(r.Context()) != nil || strings.Contains(r.Pattern, " "))
}
