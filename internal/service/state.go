package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/gatekeeper/gatekeeper/internal/config"
	"github.com/gatekeeper/gatekeeper/internal/store"
	"github.com/gatekeeper/gatekeeper/internal/warm"
)

// startState opens the store, if there is one, and starts all that uses it.
// Call stop after the drain.
func (s *Service) startState(ctx context.Context) (stop func(), err error) {
	switch s.cfg.Warm {
	case config.WarmOff:
		s.logger.Info("recording, cleaning and automatic warming are off", "setting", config.WarmVar)
	case config.WarmRecord:
		s.logger.Info("automatic warming is off", "setting", config.WarmVar)
	}
	if s.cfg.StateURL == "" {
		return s.startShards(ctx, func(*Shard) *store.Shard { return nil })
	}
	st, err := store.Open(ctx, string(s.cfg.StateURL))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", config.StateURLVar, err)
	}
	stopShards, err := s.startShards(ctx, func(sh *Shard) *store.Shard { return st.Shard(sh.name, sh.url.String()) })
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", config.StateURLVar, err), st.Close())
	}
	return func() {
		stopShards()
		if err := st.Close(); err != nil {
			s.logger.Warn("the store did not close cleanly", "error", err)
		}
	}, nil
}

// startShards starts them side by side, and stops them so, since each may wait
// seconds for a silent database.
func (s *Service) startShards(ctx context.Context, records func(*Shard) *store.Shard) (stop func(), err error) {
	var (
		stops = make([]func(), len(s.shards))
		errs  = make([]error, len(s.shards))
		all   sync.WaitGroup
	)
	for i, sh := range s.shards {
		all.Go(func() { stops[i], errs[i] = sh.startState(ctx, records(sh)) })
	}
	all.Wait()
	stop = func() {
		for i, stop := range stops {
			if errs[i] == nil {
				all.Go(stop)
			}
		}
		all.Wait()
	}
	if err := cmp.Or(errs...); err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

// startState takes nil records from a gate that has no store.
func (sh *Shard) startState(ctx context.Context, records *store.Shard) (stop func(), err error) {
	// First, since the store may name another instance than the settings do.
	if err := sh.cutover.Start(ctx, sh.cutoverParts(records)); err != nil {
		return nil, err
	}
	if records == nil {
		return sh.cutover.Close, nil
	}
	leaveFleet, err := sh.startFleet(ctx, records)
	if err != nil {
		sh.cutover.Close()
		return nil, err
	}
	stopWarming := sh.startWarming(ctx, records)
	return func() {
		leaveFleet() // first, since other replicas wait for the share
		stopWarming()
		sh.cutover.Close()
	}, nil
}

// startWarming records until stop, so that the drain's last requests count. It
// warms only until ctx ends: a gate that is leaving hands its run to another.
func (sh *Shard) startWarming(ctx context.Context, records *store.Shard) (stop func()) {
	if sh.cfg.Warm == config.WarmOff {
		return func() {}
	}
	opts := sh.WarmOptions(records)
	opts.Serving = sh.serving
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

// serving returns the URL of the instance in use, or "" during a switch.
func (sh *Shard) serving() string {
	if sh.gate.SwitchStatus().Phase.Active() {
		return ""
	}
	return sh.cutover.Upstream().String()
}

// WarmOptions returns the options for warming the shard's upstream from records.
func (sh *Shard) WarmOptions(records *store.Shard) warm.Options {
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
