// Package service builds and runs all that the binary serves: the two listeners,
// the router, a chain for each shard, and what watches them.
//
// Two services share nothing that changes, so a process may run several, each on a
// network of its own. The exception is tracing, which reads the OTEL_* variables and
// sets the process-wide hooks of its SDK if they ask for an export.
package service

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/gatekeeper/gatekeeper/internal/admin"
	"github.com/gatekeeper/gatekeeper/internal/config"
	"github.com/gatekeeper/gatekeeper/internal/edge"
	"github.com/gatekeeper/gatekeeper/internal/route"
	"github.com/gatekeeper/gatekeeper/internal/tracing"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// Options configures a [Service]. Only Config is required.
type Options struct {
	Config  config.Config // as config.Load returns it
	Logger  *slog.Logger  // nil logs nothing
	Version string

	// Listen binds the clients' address and the admin address, and Dial connects to
	// an upstream. Nil means the real network, which the store and the exporters of
	// spans always use.
	Listen func(addr string) (net.Listener, error)
	Dial   func(ctx context.Context, network, addr string) (net.Conn, error)

	MemoryLimit int64 // the bytes that the default settings must fit in; 0 for no limit
	FileLimit   int   // how many files the service may open; 0 for the process's limit

	Hangups <-chan os.Signal // each has the certificate read again

	// Started, if set, is called by Run once both addresses are served, with their base URLs.
	Started func(listenURL, adminURL string)

	// These are the demo's buttons on the dashboard. See [admin.Options].
	Redeploy   func()
	SwitchDemo func() error
}

// A Service is the whole process: its shards, the router in front of them, and
// all that watches them.
type Service struct {
	opts     Options
	cfg      config.Config
	logger   *slog.Logger
	registry *prometheus.Registry
	tracing  *tracing.Tracing // nil when nothing is exported
	shards   []*Shard
	handler  http.Handler  // all that a client's request passes through
	admin    admin.Options // Run adds the shards

	// descriptors is shared by the clients' listener and every proxy, as the limit on
	// open files is the whole process's.
	descriptors *edge.Budget

	closers
}

// New builds every shard's chain, and opens no listener. If it fails, it leaves
// nothing to close.
func New(opts Options) (*Service, error) {
	s := &Service{
		opts:        opts,
		cfg:         opts.Config.FitMemory(opts.MemoryLimit),
		logger:      cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
		registry:    prometheus.NewRegistry(),
		descriptors: edge.NewBudget(cmp.Or(opts.FileLimit, edge.FileLimit())),
	}
	s.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	s.admin = admin.Options{
		Gatherer:   s.registry,
		Token:      string(s.cfg.AdminToken),
		Hosts:      s.cfg.AdminHosts,
		Logger:     s.logger,
		Version:    opts.Version,
		Redeploy:   opts.Redeploy,
		SwitchDemo: opts.SwitchDemo,
	}
	return s, s.build(s.buildTracing, s.buildShards, s.buildRouter)
}

// Shards returns the shards, in the order of the settings.
func (s *Service) Shards() []*Shard { return slices.Clone(s.shards) }

// Close ends every shard's chain and sends the last spans. Call it once Run has
// returned, or instead of Run.
func (s *Service) Close() { s.close() }

func (s *Service) buildTracing() (err error) {
	if s.tracing, err = tracing.Start(context.Background(), s.logger, s.opts.Version); s.tracing == nil {
		return err
	}
	s.onClose(func() {
		if err := s.tracing.Close(); err != nil {
			s.logger.Warn("the last spans were not sent", "error", err)
		}
	})
	return nil
}

func (s *Service) buildShards() error {
	for _, upstream := range s.cfg.Shards() {
		sh, err := s.newShard(upstream)
		if err != nil {
			return err
		}
		s.onClose(sh.close)
		s.shards = append(s.shards, sh)
	}
	return nil
}

func (s *Service) buildRouter() error {
	if s.cfg.RouteBy.Source == "" {
		s.handler = s.shards[0].handler
		return nil
	}
	unrouted, err := observers(s.cfg, s.tracing, s.logger, nil)
	if err != nil {
		return err
	}
	opts := route.Options{
		Unrouted:       unrouted.Handler,
		Rule:           s.cfg.RouteBy,
		TrustedProxies: s.cfg.TrustedProxies,
		Protocol:       protocolOf(s.cfg),
		KeyHeaders:     s.cfg.KeyHeaders,
	}
	for _, sh := range s.shards {
		up := func() bool { return sh.gate.Belief(protocol.Key{}).Upstream != protocol.Down }
		opts.Shards = append(opts.Shards, route.Shard{Name: sh.name, Handler: sh.handler, Up: up})
	}
	router, err := route.New(opts)
	if err != nil {
		return err
	}
	for _, why := range route.Reasons() {
		s.registry.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{
			Name:        "gatekeeper_unrouted_total",
			Help:        "Requests refused because they named no known shard.",
			ConstLabels: prometheus.Labels{"reason": why.String()},
		}, func() float64 { return float64(router.Refused(why)) }))
	}
	s.handler = router
	s.admin.Route, s.admin.Outside.Unrouted = router.Route, router.Refused
	return nil
}
