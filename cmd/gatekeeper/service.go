package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"slices"

	"github.com/go-chi/chi/v5"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/collapse"
	"github.com/gatekeeper/gatekeeper/internal/admin"
	"github.com/gatekeeper/gatekeeper/internal/config"
	"github.com/gatekeeper/gatekeeper/internal/tracing"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
	"github.com/gatekeeper/gatekeeper/proxy"
	"github.com/gatekeeper/gatekeeper/quarantine"
	"github.com/gatekeeper/gatekeeper/telemetry"
)

// A service is one gate in front of one upstream, with all that watches it.
type service struct {
	cfg      config.Config
	logger   *slog.Logger
	registry *prometheus.Registry
	tracing  *tracing.Tracing // nil when nothing is exported
	gate     *middleware.Gate
	upstream http.Handler  // the proxy, behind the gate
	handler  http.Handler  // all that a client's request passes through
	admin    admin.Options // start hooks fill in Warm, Fleet and Redeploy before run reads it

	// started, if set, is called by run once both addresses are served, with their base URLs.
	started func(listenURL, adminURL string)

	closers []func()
}

// newService builds the gate and the proxy. It opens no listener.
func newService(cfg config.Config, logger *slog.Logger) (*service, error) {
	s := &service{cfg: cfg, logger: logger, registry: prometheus.NewRegistry()}
	s.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	s.admin = admin.Options{
		Gatherer: s.registry,
		Token:    string(cfg.AdminToken),
		Hosts:    cfg.AdminHosts,
		Logger:   logger,
		Version:  version(),
	}
	for _, build := range []func() error{s.buildTracing, s.buildQuarantine, s.buildGate, s.buildProxy, s.buildHandler} {
		if err := build(); err != nil {
			s.close()
			return nil, err
		}
	}
	return s, nil
}

// close ends what newService started, and sends the last spans. Call it after
// run too.
func (s *service) close() {
	for _, stop := range slices.Backward(s.closers) {
		stop()
	}
	s.closers = nil
}

func (s *service) buildTracing() (err error) {
	if s.tracing, err = tracing.Start(context.Background(), s.logger, version()); s.tracing == nil {
		return err
	}
	s.closers = append(s.closers, func() {
		if err := s.tracing.Close(); err != nil {
			s.logger.Warn("the last spans were not sent", "error", err)
		}
	})
	return nil
}

// buildQuarantine builds the policy even when it is off, so that the admin API
// can turn it on.
func (s *service) buildQuarantine() (err error) {
	s.admin.Quarantine, err = quarantine.New(quarantine.Options{
		Limits: quarantine.Limits{
			Burst:               s.cfg.QuarantineBurst,
			RefillEvery:         s.cfg.QuarantineRefillEvery,
			NewShapeBurst:       s.cfg.NewShapeBurst,
			NewShapeRefillEvery: s.cfg.NewShapeRefillEvery,
		},
		Capacity: s.cfg.QuarantineCapacity,
		Exempt:   s.cfg.QuarantineExempt,
	})
	if err != nil {
		return fmt.Errorf("%sQUARANTINE_BURST or %[1]sNEW_SHAPE_BURST is too large for its refill: %w", config.Prefix, err)
	}
	return telemetry.InstrumentQuarantine(s.admin.Quarantine, s.registry)
}

func (s *service) buildGate() error {
	cfg := s.cfg
	client, err := middleware.ClientIdentity(cfg.ClientHeader, cfg.TrustedProxies)
	if err != nil {
		return err
	}
	opts := middleware.Options{
		Protocol: s.protocol(),
		Limits: admission.Limits{
			Initial:       cfg.InitialLimit,
			InitialMin:    cfg.InitialLimitMin,
			InitialTarget: cfg.InitialTarget,
			Existing:      cfg.ExistingLimit,
			Subset:        cfg.SubsetLimit,
			MaxWait:       cfg.MaxWait,
			MaxWaiters:    cfg.MaxWaiters,
		},
		KeyHeaders:      cfg.KeyHeaders,
		ResponseTimeout: cfg.ResponseTimeout,
		StallTimeout:    cfg.StallTimeout,
		DryRun:          cfg.DryRun,
		Client:          client,
		Policy:          s.admin.Quarantine,
	}
	if s.tracing != nil {
		opts.TracerProvider = s.tracing.Provider
	}
	if s.gate, err = middleware.New(opts); err != nil {
		return err
	}
	s.admin.Gate = s.gate
	s.closers = append(s.closers, func() {
		now, cancel := context.WithCancel(context.Background())
		cancel()
		_ = s.gate.Drain(now) // whoever wanted a grace has given it
	}, telemetry.Log(s.gate, s.logger))
	return telemetry.Instrument(s.gate, s.registry)
}

func (s *service) buildProxy() error {
	opts := proxy.Options{
		Upstream:        s.cfg.UpstreamURL,
		ResponseTimeout: s.cfg.ResponseTimeout,
		TrustedProxies:  s.cfg.TrustedProxies,
		Logger:          s.logger,
	}
	if s.tracing != nil {
		opts.Propagator = s.tracing.Propagator
	}
	if s.cfg.UpstreamCAFile != "" {
		roots, err := readAuthorities(s.cfg.UpstreamCAFile)
		if err != nil {
			return fmt.Errorf("%sUPSTREAM_CA_FILE must be a file of PEM certificates: %w", config.Prefix, err)
		}
		opts.TLS = &tls.Config{RootCAs: roots}
	}
	p, err := proxy.New(opts)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, func() { p.Close() })
	s.upstream = s.gate.Handler(p)
	return nil
}

// buildHandler mounts only the layers that the settings ask for: each costs
// every parked poll some stack.
func (s *service) buildHandler() error {
	var layers chi.Middlewares
	if s.tracing != nil {
		address, err := middleware.ClientIdentity("", s.cfg.TrustedProxies)
		if err != nil {
			return err
		}
		layers = append(layers, s.tracing.Middleware(address))
	}
	if s.cfg.AccessLog {
		layers = append(layers, telemetry.AccessLog(s.logger))
	}
	if s.cfg.Collapse && !s.cfg.DryRun {
		collapser, err := collapse.New(collapse.Options{
			Protocol:     s.protocol(),
			MaxFollowers: s.cfg.MaxFollowers,
			StallTimeout: s.cfg.StallTimeout,
		})
		if err != nil {
			return err
		}
		if err := telemetry.InstrumentCollapser(collapser, s.registry); err != nil {
			return err
		}
		s.admin.Collapser = collapser
		layers = append(layers, collapser.Handler)
	}
	chain := layers.Handler(s.upstream)

	// Every path and method is the upstream's to answer. A wildcard route would
	// cost each request a map, for a path value that nobody reads.
	router := chi.NewRouter()
	router.Handle("/", chain)
	router.NotFound(chain.ServeHTTP)
	router.MethodNotAllowed(chain.ServeHTTP)
	s.handler = router
	return nil
}

func (s *service) protocol() protocol.Protocol {
	switch s.cfg.Protocol {
	case config.ProtocolDurableStreams:
		return protocol.DurableStreams()
	case config.ProtocolGeneric:
		return protocol.Generic(s.cfg.IgnoreParams...)
	}
	return protocol.Electric()
}

func readAuthorities(file string) (*x509.CertPool, error) {
	pem, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, errors.New("it holds none")
	}
	return roots, nil
}
