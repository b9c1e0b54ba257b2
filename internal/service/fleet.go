package service

import (
	"context"

	"github.com/gatekeeper/gatekeeper/internal/fleet"
	"github.com/gatekeeper/gatekeeper/internal/store"
)

// startFleet shares the gate's limits with the other replicas of its fleet, if it
// has one. Call stop after the drain, so that the share goes back unused.
func (sh *Shard) startFleet(ctx context.Context, records *store.Shard) (stop func(), err error) {
	if sh.cfg.Fleet == "" {
		return func() {}, nil
	}
	db, err := records.Fleet(sh.cfg.Fleet)
	if err != nil {
		return nil, err
	}
	member := fleet.Join(ctx, fleet.Options{Name: sh.cfg.Fleet, Gate: sh.gate, Database: db, Logger: sh.logger})
	sh.fleetStatus = member.Status
	return member.Leave, nil
}
