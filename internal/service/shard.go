package service

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gatekeeper/gatekeeper/collapse"
	"github.com/gatekeeper/gatekeeper/internal/admin"
	"github.com/gatekeeper/gatekeeper/internal/config"
	"github.com/gatekeeper/gatekeeper/internal/cutover"
	"github.com/gatekeeper/gatekeeper/internal/diagnosis"
	"github.com/gatekeeper/gatekeeper/internal/edge"
	"github.com/gatekeeper/gatekeeper/internal/fleet"
	"github.com/gatekeeper/gatekeeper/internal/tracing"
	"github.com/gatekeeper/gatekeeper/internal/warm"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/proxy"
	"github.com/gatekeeper/gatekeeper/quarantine"
	"github.com/gatekeeper/gatekeeper/telemetry"
)

// A Shard is the chain in front of one upstream: collapser, gate and proxy.
type Shard struct {
	name     string   // "" for the upstream of UPSTREAM_URL
	url      *url.URL // as configured; a switch may have moved on from it
	cfg      config.Config
	logger   *slog.Logger          // names the shard
	registry prometheus.Registerer // names the shard
	tracing  *tracing.Tracing      // nil when nothing is exported

	descriptors *edge.Budget
	dial        func(ctx context.Context, network, addr string) (net.Conn, error) // nil for the real network

	cutover    *cutover.Controller // owns the proxies
	quarantine *quarantine.Policy
	gate       *middleware.Gate
	collapser  *collapse.Collapser // nil when nothing is shared
	traffic    *diagnosis.Traffic
	upstream   http.Handler // the gate and the proxy
	handler    http.Handler // all that a routed request passes through

	// startState sets those that apply.
	warmStatus  func(context.Context) (warm.Status, error)
	fleetStatus func() fleet.Status

	closers
}

// newShard builds the chain for u. It sends no request.
func (s *Service) newShard(u config.Upstream) (*Shard, error) {
	sh := &Shard{name: u.Name, url: u.URL, cfg: s.cfg, logger: s.logger, tracing: s.tracing, descriptors: s.descriptors, dial: s.opts.Dial}
	sh.registry = telemetry.ForUpstream(s.registry, u.Name)
	if u.Name != "" {
		sh.logger = s.logger.With("upstream", u.Name)
	}
	return sh, sh.build(sh.buildGate, sh.buildCollapser, sh.instrument, sh.buildHandler)
}

// NewLoneShard builds only a gate and its proxy, for a command that sends
// requests of its own and reports on them. The logger is told why the proxy
// cannot connect, and nothing else.
func NewLoneShard(cfg config.Config, u config.Upstream, logger *slog.Logger) (*Shard, error) {
	sh := &Shard{name: u.Name, url: u.URL, cfg: cfg, logger: logger, descriptors: edge.NewBudget(edge.FileLimit())}
	return sh, sh.build(sh.buildGate)
}

// Name returns the shard's name, which is "" for the upstream of UPSTREAM_URL.
func (sh *Shard) Name() string { return sh.name }

// Gate returns the shard's gate.
func (sh *Shard) Gate() *middleware.Gate { return sh.gate }

// Collapser returns the shard's collapser, or nil if nothing is shared.
func (sh *Shard) Collapser() *collapse.Collapser { return sh.collapser }

// Cutover returns the controller that moves the shard to another instance.
func (sh *Shard) Cutover() *cutover.Controller { return sh.cutover }

// Close ends a lone shard. A service closes its own.
func (sh *Shard) Close() { sh.close() }

// NewProxy returns a proxy to any instance of the shard's upstream.
func (sh *Shard) NewProxy(target *url.URL) (*proxy.Proxy, error) {
	opts := proxy.Options{
		Upstream:        target,
		ResponseTimeout: sh.cfg.ResponseTimeout,
		TrustedProxies:  sh.cfg.TrustedProxies,
		Logger:          sh.logger,
		Dial:            sh.dial,
		Budget:          sh.descriptors,
	}
	if sh.tracing != nil {
		opts.Propagator = sh.tracing.Propagator
	}
	if sh.cfg.UpstreamCAFile != "" {
		roots, err := readAuthorities(sh.cfg.UpstreamCAFile)
		if err != nil {
			return nil, fmt.Errorf("%sUPSTREAM_CA_FILE must be a file of PEM certificates: %w", config.Prefix, err)
		}
		opts.TLS = &tls.Config{RootCAs: roots}
	}
	return proxy.New(opts)
}

func (sh *Shard) forAdmin() admin.Shard {
	return admin.Shard{
		Name:       sh.name,
		Gate:       sh.gate,
		Traffic:    sh.traffic,
		Collapser:  sh.collapser,
		Quarantine: sh.quarantine,
		Switch:     sh.cutover,
		Warm:       sh.warmStatus,
		Fleet:      sh.fleetStatus,
	}
}

func (sh *Shard) buildGate() (err error) {
	if sh.cutover, err = sh.newCutover(); err != nil {
		return err
	}
	sh.onClose(sh.cutover.Close)
	if sh.quarantine, err = newQuarantine(sh.cfg); err != nil {
		return err
	}
	opts, err := gateOptions(sh.cfg)
	if err != nil {
		return err
	}
	opts.Name, opts.Policy, opts.Health = sh.name, sh.quarantine, sh.cutover.First()
	if sh.tracing != nil {
		opts.TracerProvider = sh.tracing.Provider
	}
	opts.Logger = sh.logger
	if sh.gate, err = middleware.New(opts); err != nil {
		return err
	}
	sh.onClose(func() {
		now, cancel := context.WithCancel(context.Background())
		cancel()
		_ = sh.gate.Drain(now) // whoever wanted a grace has given it
	})
	sh.upstream = sh.gate.Handler(sh.cutover.First())
	return nil
}

func (sh *Shard) buildCollapser() (err error) {
	if !sh.cfg.Collapse || sh.cfg.DryRun {
		return nil
	}
	sh.collapser, err = collapse.New(collapseOptions(sh.cfg))
	return err
}

func (sh *Shard) instrument() error {
	sh.onClose(telemetry.Log(sh.gate, sh.logger))
	err := errors.Join(telemetry.Instrument(sh.gate, sh.registry), telemetry.InstrumentQuarantine(sh.quarantine, sh.registry))
	if err != nil || sh.collapser == nil {
		return err
	}
	return telemetry.InstrumentCollapser(sh.collapser, sh.registry)
}

func (sh *Shard) buildHandler() error {
	layers, err := observers(sh.cfg, sh.tracing, sh.logger, sh)
	sh.traffic = diagnosis.NewTraffic(sh.gate, sh.cfg.TrustedProxies)
	layers = append(layers, sh.traffic.Handler)
	if sh.collapser != nil {
		layers = append(layers, sh.collapser.Handler)
	}
	sh.handler = sh.upstream
	for _, layer := range slices.Backward(layers) { // layers.Handler would add a frame to every parked poll
		sh.handler = layer(sh.handler)
	}
	return err
}
