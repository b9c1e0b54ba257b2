package admin

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/go-chi/chi/v5"

	"github.com/gatekeeper/gatekeeper/collapse"
	"github.com/gatekeeper/gatekeeper/internal/cutover"
	"github.com/gatekeeper/gatekeeper/internal/diagnosis"
	"github.com/gatekeeper/gatekeeper/internal/fleet"
	"github.com/gatekeeper/gatekeeper/internal/warm"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/quarantine"
)

// shardParam is the query parameter that picks a shard.
const shardParam = "upstream"

// A Shard is one upstream's gate, and what stands around it.
type Shard struct {
	Name    string // may be empty if there is no other shard
	Gate    *middleware.Gate
	Traffic *diagnosis.Traffic

	// Each of the rest is optional, and adds its routes and its part of the
	// dashboard.
	Collapser  *collapse.Collapser
	Quarantine *quarantine.Policy
	Warm       func(context.Context) (warm.Status, error)
	Fleet      func() fleet.Status
	Switch     *cutover.Controller
}

// shard serves one [Shard]'s API.
type shard struct {
	Shard
	server   *Server
	logger   *slog.Logger
	monitor  *diagnosis.Monitor
	api      http.Handler
	features []string

	// idBase is added to the gate's numbers for permits, which begin anew in each
	// process. So an ID from before a restart, or from another gate, ends nothing.
	idBase uint64

	// patching makes a PATCH's read and write one step, so that two changes to
	// different fields both survive.
	patching sync.Mutex
}

func newShard(server *Server, parts Shard) *shard {
	s := &shard{Shard: parts, server: server, logger: server.opts.Logger, features: []string{}, idBase: (1e6 + rand.Uint64N(8e6)) * 1e6}
	if s.Name != "" {
		s.logger = s.logger.With("upstream", s.Name)
	}
	watched := diagnosis.Options{
		Gate: s.Gate, Traffic: s.Traffic, Logger: s.logger, ShuttingDown: server.unready.Load,
		Outside: server.opts.Outside, Collapser: s.Collapser, Fleet: s.Fleet,
	}
	if s.Switch != nil {
		watched.Switch = s.Switch.Status
	}
	s.monitor = diagnosis.Start(watched)
	s.api = s.routes()
	return s
}

func (s *shard) routes() http.Handler {
	r := chi.NewRouter()
	r.NotFound(func(w http.ResponseWriter, _ *http.Request) {
		writeProblem(w, http.StatusNotFound, "not_found", "the admin API has no such path")
	})
	r.Get("/status", s.getStatus)
	r.Get("/history", s.getHistory)
	r.Get("/permits", s.getPermits)
	r.Delete("/permits/{id}", s.endPermit)
	r.Get("/failures", s.getFailures)
	r.Get("/limits", s.getLimits)
	r.Patch("/limits", s.patchLimits)
	r.Post("/pause", s.action("pause", s.Gate.Pause))
	r.Post("/resume", s.action("resume", s.Gate.Resume))
	r.Post("/epoch", s.action("start_epoch", func() { s.Gate.StartEpoch("operator") }))
	if s.Quarantine != nil {
		s.features = append(s.features, "quarantine")
		r.Get("/quarantine", s.getQuarantine)
		r.Patch("/quarantine", s.patchQuarantine)
		r.Delete("/quarantine", s.liftQuarantine)
	}
	if s.Warm != nil {
		s.features = append(s.features, "warm")
		r.Get("/warm", s.getWarm)
	}
	if s.Switch != nil {
		s.features = append(s.features, "switch")
		mountSwitch(r, s.Switch, s.logChange)
	}
	if redeploy := s.server.opts.Redeploy; redeploy != nil {
		s.features = append(s.features, "redeploy")
		r.Post("/redeploy", s.action("redeploy", redeploy))
	}
	if s.server.opts.SwitchDemo != nil {
		s.features = append(s.features, "switch_demo")
		r.Post("/switch_demo", s.switchDemo)
	}
	return r
}

// action serves a change that takes no input, and answers with the status
// after it.
func (s *shard) action(name string, do func()) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s.logChange(r, name)
		do()
		s.getStatus(w, r)
	}
}

func (s *shard) switchDemo(w http.ResponseWriter, r *http.Request) {
	if err := s.server.opts.SwitchDemo(); err != nil {
		writeProblem(w, http.StatusConflict, "switch_conflict", err.Error())
		return
	}
	s.logChange(r, "switch_demo")
	s.getStatus(w, r)
}

func (s *shard) logChange(r *http.Request, action string, details ...slog.Attr) {
	attrs := append([]slog.Attr{slog.String("action", action), slog.String("remote_addr", r.RemoteAddr)}, details...)
	s.logger.LogAttrs(r.Context(), slog.LevelInfo, "admin change", attrs...)
}

// serveShard hands a request to the shard that it names.
func (s *Server) serveShard(w http.ResponseWriter, r *http.Request) {
	if shard := s.pick(w, r.URL.Query().Get(shardParam)); shard != nil {
		shard.api.ServeHTTP(w, r)
	}
}

// getStatus needs no name, since it is how a caller learns the names. It then
// tells of the shard in most trouble.
func (s *Server) getStatus(w http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Get(shardParam) != "" {
		s.serveShard(w, r)
		return
	}
	slices.MinFunc(s.shards, func(a, b *shard) int {
		return a.monitor.Latest().Summary.Level.Compare(b.monitor.Latest().Summary.Level)
	}).getStatus(w, r)
}

// pick returns the shard of that name, or answers with a problem and returns nil.
// Among several, none is the default: a pause that was meant for one must not fall
// on another.
func (s *Server) pick(w http.ResponseWriter, name string) *shard {
	name = strings.TrimSpace(name)
	switch i := slices.IndexFunc(s.shards, func(s *shard) bool { return strings.EqualFold(s.Name, name) }); {
	case i >= 0:
		return s.shards[i]
	case name != "":
		writeProblem(w, http.StatusNotFound, "unknown_upstream", fmt.Sprintf("no upstream is named %q: %s", name, s.choice()))
	case len(s.shards) == 1:
		return s.shards[0]
	default:
		writeProblem(w, http.StatusBadRequest, "upstream_required", "name an upstream with ?upstream=NAME: "+s.choice())
	}
	return nil
}

// choice tells which names there are.
func (s *Server) choice() string {
	if s.shards[0].Name == "" {
		return "this gate has one upstream, which needs no name"
	}
	var names []string
	for _, shard := range s.shards {
		names = append(names, shard.Name)
	}
	return "this gate has " + strings.Join(names, ", ")
}
