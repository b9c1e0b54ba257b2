package main

import (
	"context"
	"fmt"
	"sync"

	"github.com/gatekeeper/gatekeeper/internal/config"
	"github.com/gatekeeper/gatekeeper/internal/store"
	"github.com/gatekeeper/gatekeeper/internal/warm"
)

const (
	stateURLVar = config.Prefix + "STATE_URL"
	warmVar     = config.Prefix + "WARM"
)

// startState opens the store, if there is one, and starts all that uses it.
// Call stop after the drain.
func (s *service) startState(ctx context.Context) (stop func(), err error) {
	switch s.cfg.Warm {
	case config.WarmOff:
		s.logger.Info("recording, cleaning and automatic warming are off", "setting", warmVar)
	case config.WarmRecord:
		s.logger.Info("automatic warming is off", "setting", warmVar)
	}
	if s.cfg.StateURL == "" {
		return func() {}, nil
	}
	st, err := store.Open(ctx, string(s.cfg.StateURL))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", stateURLVar, err)
	}
	leaveFleet, err := s.startFleet(ctx, st)
	if err != nil {
		_ = st.Close() // nothing was written
		return nil, err
	}
	stopWarming := s.startWarming(ctx, st)
	return func() {
		leaveFleet() // first, since other replicas wait for the share
		stopWarming()
		if err := st.Close(); err != nil {
			s.logger.Warn("the store did not close cleanly", "error", err)
		}
	}, nil
}

// startWarming records until stop, so that the drain's last requests count. It
// warms only until ctx ends: a gate that is leaving hands its run to another.
func (s *service) startWarming(ctx context.Context, st *store.Store) (stop func()) {
	if s.cfg.Warm == config.WarmOff {
		return func() {}
	}
	opts := s.warmOptions(st)
	recorder := warm.NewRecorder(opts)
	monitor := warm.NewMonitor(s.cfg.Warm, recorder)
	s.gate.Observe(recorder)
	s.registry.MustRegister(monitor)
	s.admin.Warm = monitor.Status

	var tasks sync.WaitGroup
	warming, stopWarming := context.WithCancel(ctx)
	recording, stopRecording := context.WithCancel(context.WithoutCancel(ctx))
	tasks.Go(func() { recorder.Run(recording) })
	if s.cfg.Warm == config.WarmAuto {
		tasks.Go(func() { warm.New(opts).Auto(warming) })
	}
	return func() {
		stopWarming()
		stopRecording()
		tasks.Wait()
	}
}

func (s *service) warmOptions(st *store.Store) warm.Options {
	return warm.Options{
		Store:      st,
		Logger:     s.logger,
		Target:     s.cfg.UpstreamURL.String(),
		Retention:  s.cfg.WarmRetention,
		Gate:       s.gate,
		Upstream:   s.upstream,
		Secret:     string(s.cfg.WarmSecret),
		Capacity:   s.cfg.WarmCapacity,
		Expiry:     s.cfg.WarmExpiry,
		KeyHeaders: s.cfg.KeyHeaders,
	}
}
