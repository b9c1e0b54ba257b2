// Package admin is what an operator sees and steers a gate with: the health
// probes, the metrics, a JSON API and the dashboard that is built on it.
//
// It uses only the gate's public methods. No answer holds a credential or a
// query value, a request that is refused changes nothing, and every change is
// logged with the address that asked for it.
package admin

import (
	"cmp"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/go-chi/chi/v5"
	chimiddleware "github.com/go-chi/chi/v5/middleware"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/gatekeeper/gatekeeper/internal/diagnosis"
)

// Options configures a [Server]. Gatherer and one shard are required.
type Options struct {
	Shards   []Shard
	Gatherer prometheus.Gatherer

	// Route names the shard that a client's request would go to. It may be nil if
	// there is only one.
	Route func(*http.Request) (string, error)

	// Outside counts the clients that reach no shard. It is optional.
	Outside diagnosis.Outside

	// Token is the bearer token that /api/ asks for. Without one the server
	// must listen on loopback only.
	Token string

	// Hosts are names that are trusted like localhost.
	Hosts []string

	Logger  *slog.Logger // nil logs nothing
	Version string

	Profiler http.Handler // optional; served at /debug/pprof/, guarded like the API

	// These are the demo's buttons: one restarts its simulator, and one begins a
	// switch to another.
	Redeploy   func()
	SwitchDemo func() error
}

// Server is the handler for the admin address.
type Server struct {
	opts    Options
	shards  []*shard
	router  http.Handler
	unready atomic.Bool
}

// New returns a server that records each gate's history until it is closed.
func New(opts Options) (*Server, error) {
	incomplete := func(s Shard) bool { return s.Gate == nil || s.Traffic == nil }
	if opts.Gatherer == nil || len(opts.Shards) == 0 || slices.ContainsFunc(opts.Shards, incomplete) {
		return nil, errors.New("admin: a Gatherer and a shard are required, and each shard needs its Gate and Traffic")
	}
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	s := &Server{opts: opts}
	for _, parts := range opts.Shards {
		s.shards = append(s.shards, newShard(s, parts))
	}
	s.router = s.routes()
	return s, nil
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.router.ServeHTTP(w, r) }

// Unready makes /readyz fail from now on, so that load balancers turn away
// before the drain begins.
func (s *Server) Unready() { s.unready.Store(true) }

// Close stops recording history.
func (s *Server) Close() {
	for _, shard := range s.shards {
		shard.monitor.Close()
	}
}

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
		r.Get("/status", s.getStatus)
		r.Post("/explain", s.explain)
		r.NotFound(s.serveShard)
	})
	if s.opts.Profiler != nil {
		r.With(guard.data, guard.authorize).Mount("/debug/pprof", s.opts.Profiler)
	}
	return r
}

// readyz ignores the upstream on purpose: during an outage it is the gate that
// holds the clients, so it must stay in its load balancer.
func (s *Server) readyz(w http.ResponseWriter, _ *http.Request) {
	if s.unready.Load() || slices.ContainsFunc(s.shards, func(s *shard) bool { return s.Gate.Status().Draining }) {
		http.Error(w, "shutting down", http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ready\n")
}
