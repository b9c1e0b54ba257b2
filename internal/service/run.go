package service

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gatekeeper/gatekeeper/internal/admin"
	"github.com/gatekeeper/gatekeeper/internal/config"
	"github.com/gatekeeper/gatekeeper/internal/edge"
)

// lastWrites is how long answers that are already decided may take to leave,
// once the grace is over.
const lastWrites = time.Second

// ErrInterrupted skips SHUTDOWN_DELAY if it is the cause with which Run's context ends.
// That delay is for a load balancer to notice, and a person at a terminal wants none.
var ErrInterrupted = errors.New("interrupted")

// Run listens and serves until ctx ends. It then reports that it is not ready, serves
// on for SHUTDOWN_DELAY, and drains. Call it at most once.
func (s *Service) Run(ctx context.Context) error {
	front, back, err := s.listen()
	if err != nil {
		return err
	}
	defer front.Close()
	defer back.Close()

	stop, err := s.startState(ctx)
	if err != nil {
		return err
	}
	defer stop()
	defer s.watchUpstreams()()
	for _, sh := range s.shards {
		s.admin.Shards = append(s.admin.Shards, sh.forAdmin())
	}
	s.admin.Outside.RefusedConnections = front.Refused
	if s.cfg.AdminPprof {
		s.admin.Profiler = profiler()
	}
	operator, err := admin.New(s.admin)
	if err != nil {
		return err
	}
	defer operator.Close()

	servers, serving := errgroup.WithContext(ctx) // a listener that fails starts the drain too
	servers.Go(func() error { return front.Serve(s.handler) })
	servers.Go(func() error { return back.Serve(operator) })
	s.logStart(ctx, front, back)
	if s.opts.Started != nil {
		s.opts.Started(front.URL(), back.URL())
	}

	for serving.Err() == nil {
		select {
		case <-s.opts.Hangups:
			s.logger.Info("SIGHUP reloads the certificate, and no setting")
			front.ReloadCertificate()
		case <-serving.Done():
		}
	}
	operator.Unready()
	if ctx.Err() != nil && !errors.Is(context.Cause(ctx), ErrInterrupted) && s.cfg.ShutdownDelay > 0 {
		s.logger.Info("shutting down after a delay", "delay", s.cfg.ShutdownDelay.String())
		time.Sleep(s.cfg.ShutdownDelay)
	}
	s.drain(front)
	back.Close() // last, so that the drain can be watched
	return servers.Wait()
}

// watchUpstreams checks each shard's health until stop, so also during the drain.
func (s *Service) watchUpstreams() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var watchers sync.WaitGroup
	for _, sh := range s.shards {
		watchers.Go(func() { sh.gate.Watch(ctx) })
	}
	return func() {
		cancel()
		watchers.Wait()
	}
}

// drain keeps the port open while the gate empties: a latecomer is told when
// to return, where a refused connection would bring it back at once.
func (s *Service) drain(front *edge.Server) {
	grace, cancel := context.WithTimeout(context.Background(), s.cfg.ShutdownGrace)
	defer cancel()
	end, cancel := context.WithTimeout(context.Background(), s.cfg.ShutdownGrace+lastWrites)
	defer cancel()

	front.Shed()
	var shards sync.WaitGroup
	for _, sh := range s.shards {
		shards.Go(func() {
			if err := sh.gate.Drain(grace); err != nil {
				sh.logger.Warn("requests outlasted the grace and were cut", "grace", s.cfg.ShutdownGrace.String())
			}
		})
	}
	shards.Wait()
	front.Shutdown(end)
}

// logStart writes the one line that tells which settings are in force.
func (s *Service) logStart(ctx context.Context, front, back *edge.Server) {
	bound := s.cfg
	bound.ListenAddr, bound.AdminAddr = config.Address(front.Addr()), config.Address(back.Addr())
	exporters := "off"
	if s.tracing != nil {
		exporters = s.tracing.Exporters
	}
	attrs := append([]slog.Attr{slog.String("version", s.opts.Version)}, bound.Attrs()...)
	attrs = append(attrs, slog.String("tracing", exporters))
	if s.opts.MemoryLimit > 0 {
		attrs = append(attrs, slog.String("memory_limit", config.Size(s.opts.MemoryLimit).String()))
	}
	s.logger.LogAttrs(ctx, slog.LevelInfo, "gatekeeper started", attrs...)
}
