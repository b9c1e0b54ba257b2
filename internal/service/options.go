package service

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/collapse"
	"github.com/gatekeeper/gatekeeper/internal/config"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
	"github.com/gatekeeper/gatekeeper/quarantine"
)

// gateOptions returns the options that are the same for every shard's gate.
func gateOptions(cfg config.Config) (middleware.Options, error) {
	client, err := middleware.ClientIdentity(cfg.ClientHeader, cfg.TrustedProxies)
	if err != nil {
		return middleware.Options{}, err
	}
	opts := middleware.Options{
		Protocol: protocolOf(cfg),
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
		HealthPath:      string(cfg.HealthPath),
		Tables:          admission.Tables{Priorities: cfg.TablePriorities, Limits: cfg.TableLimits},
	}
	if cfg.PriorityHeader != "" {
		opts.Priority, err = middleware.PriorityHeader(cfg.PriorityHeader, cfg.TrustedProxies)
	}
	return opts, err
}

// collapseOptions gives each shard an equal part of the cache, so that a busy one
// cannot push out the answers of another.
func collapseOptions(cfg config.Config) collapse.Options {
	opts := collapse.Options{
		Protocol:       protocolOf(cfg),
		MaxFollowers:   cfg.MaxFollowers,
		StallTimeout:   cfg.StallTimeout,
		CacheSize:      cmp.Or(int64(cfg.CacheSize)/int64(len(cfg.Shards())), collapse.NoCache),
		KeyHeaders:     cfg.KeyHeaders,
		ClientHeader:   cfg.ClientHeader,
		IgnoreHeaders:  cfg.IgnoreHeaders,
		TrustedProxies: cfg.TrustedProxies,
	}
	if cfg.PriorityHeader != "" {
		opts.IgnoreHeaders = append(slices.Clone(cfg.IgnoreHeaders), cfg.PriorityHeader)
	}
	return opts
}

func protocolOf(cfg config.Config) protocol.Protocol {
	switch cfg.Protocol {
	case config.ProtocolDurableStreams:
		return protocol.DurableStreams()
	case config.ProtocolGeneric:
		return protocol.Generic(cfg.IgnoreParams...)
	}
	return protocol.Electric()
}

// newQuarantine builds the policy even when it is off, so that the admin API
// can turn it on.
func newQuarantine(cfg config.Config) (*quarantine.Policy, error) {
	policy, err := quarantine.New(quarantine.Options{
		Limits: quarantine.Limits{
			Burst:               cfg.QuarantineBurst,
			RefillEvery:         cfg.QuarantineRefillEvery,
			NewShapeBurst:       cfg.NewShapeBurst,
			NewShapeRefillEvery: cfg.NewShapeRefillEvery,
		},
		Capacity: cfg.QuarantineCapacity,
		Exempt:   cfg.QuarantineExempt,
	})
	if err != nil {
		return nil, fmt.Errorf("%sQUARANTINE_BURST or %[1]sNEW_SHAPE_BURST is too large for its refill: %w", config.Prefix, err)
	}
	return policy, nil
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
