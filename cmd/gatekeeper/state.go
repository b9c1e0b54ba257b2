package main

import (
	"context"
	"errors"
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

	// Side by side, since each shard may wait seconds for a silent database.
	var (
		stops    = make([]func(), len(s.shards))
		errs     = make([]error, len(s.shards))
		starting sync.WaitGroup
	)
	for i, sh := range s.shards {
		starting.Go(func() { stops[i], errs[i] = sh.startState(ctx, st.Shard(sh.name, sh.url.String())) })
	}
	starting.Wait()
	stop = func() {
		var stopping sync.WaitGroup
		for i, stop := range stops {
			if errs[i] == nil {
				stopping.Go(stop)
			}
		}
		stopping.Wait()
		if err := st.Close(); err != nil {
			s.logger.Warn("the store did not close cleanly", "error", err)
		}
	}
	if err := errors.Join(errs...); err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

func (sh *shard) startState(ctx context.Context, records *store.Shard) (stop func(), err error) {
	leaveFleet, err := sh.startFleet(ctx, records)
	if err != nil {
		return nil, err
	}
	stopWarming := sh.startWarming(ctx, records)
	return func() {
		leaveFleet() // first, since other replicas wait for the share
		stopWarming()
	}, nil
}

// startWarming records until stop, so that the drain's last requests count. It
// warms only until ctx ends: a gate that is leaving hands its run to another.
func (sh *shard) startWarming(ctx context.Context, records *store.Shard) (stop func()) {
	if sh.cfg.Warm == config.WarmOff {
		return func() {}
	}
	opts := sh.warmOptions(records)
	recorder := warm.NewRecorder(opts)
	opts.LastUse = recorder.LastUse
	monitor := warm.NewMonitor(sh.cfg.Warm, recorder)
	sh.gate.Observe(recorder)
	sh.registry.MustRegister(monitor)
	sh.warmStatus = monitor.Status

	var tasks sync.WaitGroup
	warming, stopWarming := context.WithCancel(ctx)
	recording, stopRecording := context.WithCancel(context.WithoutCancel(ctx))
	tasks.Go(func() { recorder.Run(recording) })
	if sh.cfg.Warm == config.WarmAuto {
		tasks.Go(func() { warm.New(opts).Auto(warming) })
	}
	return func() {
		stopWarming()
		stopRecording()
		tasks.Wait()
	}
}

func (sh *shard) warmOptions(records *store.Shard) warm.Options {
	return warm.Options{
		Store:      records,
		Logger:     sh.logger,
		Target:     sh.url.String(),
		Retention:  sh.cfg.WarmRetention,
		Gate:       sh.gate,
		Upstream:   sh.upstream,
		Secret:     string(sh.cfg.WarmSecret),
		Capacity:   sh.cfg.WarmCapacity,
		Expiry:     sh.cfg.WarmExpiry,
		KeyHeaders: sh.cfg.KeyHeaders,
	}
}
