package main

import (
	"context"
	"log/slog"
	"net/http"
	"os"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/gatekeeper/gatekeeper/internal/admin"
	"github.com/gatekeeper/gatekeeper/internal/config"
	"github.com/gatekeeper/gatekeeper/internal/route"
	"github.com/gatekeeper/gatekeeper/internal/tracing"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// A service is the whole process: its shards, the router in front of them, and
// all that watches them.
type service struct {
	cfg      config.Config
	logger   *slog.Logger
	registry *prometheus.Registry
	tracing  *tracing.Tracing // nil when nothing is exported
	shards   []*shard
	handler  http.Handler  // all that a client's request passes through
	admin    admin.Options // run adds the shards

	hangups <-chan os.Signal // each has the certificate read again

	// started, if set, is called by run once both addresses are served, with their base URLs.
	started func(listenURL, adminURL string)

	closers
}

// newService builds every shard's chain, and opens no listener. Its close ends
// them and sends the last spans; call it after run too.
func newService(cfg config.Config, logger *slog.Logger) (*service, error) {
	s := &service{cfg: cfg.FitMemory(memoryLimit()), logger: logger, registry: prometheus.NewRegistry()}
	s.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	s.admin = admin.Options{
		Gatherer: s.registry,
		Token:    string(cfg.AdminToken),
		Hosts:    cfg.AdminHosts,
		Logger:   logger,
		Version:  version(),
	}
	return s, s.build(s.buildTracing, s.buildShards, s.buildRouter)
}

func (s *service) buildTracing() (err error) {
	if s.tracing, err = tracing.Start(context.Background(), s.logger, version()); s.tracing == nil {
		return err
	}
	s.onClose(func() {
		if err := s.tracing.Close(); err != nil {
			s.logger.Warn("the last spans were not sent", "error", err)
		}
	})
	return nil
}

func (s *service) buildShards() error {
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

func (s *service) buildRouter() error {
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
