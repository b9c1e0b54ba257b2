// Package admin is what an operator sees and steers a gate with: the health
// probes, the metrics, a JSON API and the dashboard that is built on it.
//
// It uses only the gate's public methods. No answer holds a credential or a
// query value, a request that is refused changes nothing, and every change is
// logged with the address that asked for it.
package admin

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/go-chi/chi/v5"
	chimiddleware "github.com/go-chi/chi/v5/middleware"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/gatekeeper/gatekeeper/collapse"
	"github.com/gatekeeper/gatekeeper/internal/fleet"
	"github.com/gatekeeper/gatekeeper/internal/warm"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/quarantine"
)

// Options configures a [Server]. Gate and Gatherer are required.
type Options struct {
	Gate     *middleware.Gate
	Gatherer prometheus.Gatherer

	// Token is the bearer token that /api/ asks for. Without one the server
	// must listen on loopback only.
	Token string

	// Hosts are names that are trusted like localhost.
	Hosts []string

	Logger  *slog.Logger // nil logs nothing
	Version string

	// Each of the rest is optional, and adds its routes and its part of the
	// dashboard.
	Collapser  *collapse.Collapser
	Quarantine *quarantine.Policy
	Warm       func(context.Context) (warm.Status, error)
	Fleet      func() fleet.Status
	Profiler   http.Handler // served at /debug/pprof/, guarded like the API
	Redeploy   func()       // restarts the demo's simulator
}

// Server is the handler for the admin address.
type Server struct {
	opts     Options
	router   http.Handler
	monitor  *monitor
	unready  atomic.Bool
	features []string

	// patching makes a PATCH's read and write one step, so that two changes to
	// different fields both survive.
	patching sync.Mutex
}

// New returns a server that records the gate's history until it is closed.
func New(opts Options) (*Server, error) {
	if opts.Gate == nil || opts.Gatherer == nil {
		return nil, errors.New("admin: Gate and Gatherer are required")
	}
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	s := &Server{opts: opts, monitor: startMonitor(opts.Gate), features: []string{}}
	s.router = s.routes()
	return s, nil
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.router.ServeHTTP(w, r) }

// Unready makes /readyz fail from now on, so that load balancers turn away
// before the drain begins.
func (s *Server) Unready() { s.unready.Store(true) }

// Close stops recording history.
func (s *Server) Close() { s.monitor.stop() }

func (s *Server) routes() http.Handler {
	guard := &guard{token: s.opts.Token, hosts: s.opts.Hosts}
	r := chi.NewRouter()
	r.Use(chimiddleware.StripSlashes, chimiddleware.GetHead, securityHeaders)

	// The probes tell nothing, and load balancers send them with any Host.
	r.Get("/healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	r.Get("/readyz", s.readyz)

	r.With(guard.page).Get("/", serveDashboard)
	r.With(guard.page).Get("/assets/{name}", serveDashboard)
	r.With(guard.data).Get("/metrics", s.metrics().ServeHTTP)

	r.Route("/api", func(r chi.Router) {
		r.Use(guard.data, guard.authorize)
		r.NotFound(func(w http.ResponseWriter, _ *http.Request) {
			writeProblem(w, http.StatusNotFound, "not_found", "the admin API has no such path")
		})
		r.Get("/status", s.getStatus)
		r.Get("/history", s.getHistory)
		r.Get("/permits", s.getPermits)
		r.Delete("/permits/{id}", s.endPermit)
		r.Get("/limits", s.getLimits)
		r.Patch("/limits", s.patchLimits)
		r.Post("/pause", s.action("pause", s.opts.Gate.Pause))
		r.Post("/resume", s.action("resume", s.opts.Gate.Resume))
		r.Post("/epoch", s.action("start_epoch", func() { s.opts.Gate.StartEpoch("operator") }))
		if s.opts.Quarantine != nil {
			s.features = append(s.features, "quarantine")
			r.Get("/quarantine", s.getQuarantine)
			r.Patch("/quarantine", s.patchQuarantine)
			r.Delete("/quarantine", s.liftQuarantine)
		}
		if s.opts.Warm != nil {
			s.features = append(s.features, "warm")
			r.Get("/warm", s.getWarm)
		}
		if s.opts.Redeploy != nil {
			s.features = append(s.features, "redeploy")
			r.Post("/redeploy", s.action("redeploy", s.opts.Redeploy))
		}
	})
	if s.opts.Profiler != nil {
		r.With(guard.data, guard.authorize).Mount("/debug/pprof", s.opts.Profiler)
	}
	return r
}

// readyz ignores the upstream on purpose: during an outage it is the gate that
// holds the clients, so it must stay in its load balancer.
func (s *Server) readyz(w http.ResponseWriter, _ *http.Request) {
	if s.unready.Load() || s.opts.Gate.Status().Draining {
		http.Error(w, "shutting down", http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ready\n")
}

// action serves a change that takes no input, and answers with the status
// after it.
func (s *Server) action(name string, do func()) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s.logChange(r, name)
		do()
		s.getStatus(w, r)
	}
}

func (s *Server) logChange(r *http.Request, action string, details ...slog.Attr) {
	attrs := append([]slog.Attr{slog.String("action", action), slog.String("remote_addr", r.RemoteAddr)}, details...)
	s.opts.Logger.LogAttrs(r.Context(), slog.LevelInfo, "admin change", attrs...)
}
