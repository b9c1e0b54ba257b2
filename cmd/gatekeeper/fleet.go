package main

import (
	"context"

	"github.com/gatekeeper/gatekeeper/internal/fleet"
	"github.com/gatekeeper/gatekeeper/internal/store"
)

// startFleet shares the gate's limits with the other replicas of its fleet, if it
// has one. Call stop after the drain, so that the share goes back unused.
func (s *service) startFleet(ctx context.Context, st *store.Store) (stop func(), err error) {
	if s.cfg.Fleet == "" {
		return func() {}, nil
	}
	db, err := st.Fleet(s.cfg.Fleet)
	if err != nil {
		return nil, err
	}
	member := fleet.Join(ctx, fleet.Options{Name: s.cfg.Fleet, Gate: s.gate, Database: db, Logger: s.logger})
	s.admin.Fleet = member.Status
	return member.Leave, nil
}
