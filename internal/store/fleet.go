package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/fleet"
)

// Fleet is the [fleet.Database] of one fleet, for one replica.
//
// Each statement commits by itself, so a replica that is cut off in mid-call
// leaves no lock for the others to wait on.
type Fleet struct {
	store *Store
	name  string
	swept bool
}

// Fleet returns the shard's part of the named fleet. The store must be in
// PostgreSQL. It goes by the shard's name and not by its URL, so that replicas
// share their limits also while their settings differ.
func (s *Shard) Fleet(name string) (*Fleet, error) {
	if !s.store.Postgres() {
		return nil, errors.New("a fleet needs a store in PostgreSQL")
	}
	if s.name != "" {
		name += "/" + s.name
	}
	return &Fleet{store: s.store, name: name}, nil
}

// Read returns the fleet as it is at one instant.
func (f *Fleet) Read(ctx context.Context) (fleet.View, error) {
	if err := f.store.Ready(ctx); err != nil {
		return fleet.View{}, err
	}
	var (
		view             fleet.View
		epoch            sql.NullTime
		limits, replicas []byte
	)
	err := f.store.reserved.QueryRowContext(ctx, `
		SELECT now(), epoch_at, coalesce(limits, '{}'), (
			SELECT coalesce(json_agg(json_build_object('id', id, 'lost', expires_at <= now(), 'shares', shares)), '[]')
			FROM gatekeeper.fleet_replicas WHERE fleet = $1 AND expires_at > now() - make_interval(secs => $2))
		FROM (SELECT $1::text AS name) wanted LEFT JOIN gatekeeper.fleets USING (name)`,
		f.name, fleet.LostFor.Seconds()).Scan(&view.Now, &epoch, &limits, &replicas)
	if err != nil {
		return fleet.View{}, fmt.Errorf("read the fleet: %w", f.store.noticing(err))
	}
	var rows []struct {
		ID     string
		Lost   bool
		Shares fleet.Shares
	}
	if err := errors.Join(json.Unmarshal(limits, &view.Limits), json.Unmarshal(replicas, &rows)); err != nil {
		return fleet.View{}, fmt.Errorf("read the fleet: %w", err)
	}
	view.Epoch = epoch.Time
	for _, row := range rows {
		view.Replicas = append(view.Replicas, fleet.Replica{ID: row.ID, Lost: row.Lost, Shares: row.Shares})
	}
	return view, nil
}

// Renew writes a replica's row. Its first call also deletes the rows of replicas
// that are long lost, so the table is swept once for each row that is added.
func (f *Fleet) Renew(ctx context.Context, l fleet.Lease) error {
	if !f.swept {
		err := f.exec(ctx, "sweep the fleet", `
			DELETE FROM gatekeeper.fleet_replicas WHERE fleet = $1 AND expires_at <= now() - make_interval(secs => $2)`,
			f.name, fleet.LostFor.Seconds())
		if err != nil {
			return err
		}
		f.swept = true
	}
	shares, err := json.Marshal(l.Shares)
	if err != nil {
		return err
	}
	return f.exec(ctx, "renew the lease", `
		INSERT INTO gatekeeper.fleet_replicas AS stored (fleet, id, sequence, expires_at, shares)
		VALUES ($1, $2, $3, now() + make_interval(secs => $4), $5)
		ON CONFLICT (fleet, id) DO UPDATE
		SET sequence = excluded.sequence, expires_at = excluded.expires_at, shares = excluded.shares
		WHERE stored.sequence < excluded.sequence`,
		f.name, l.ID, l.Sequence, l.For.Seconds(), string(shares))
}

// Leave deletes a replica's row.
func (f *Fleet) Leave(ctx context.Context, id string) error {
	return f.exec(ctx, "leave the fleet", `DELETE FROM gatekeeper.fleet_replicas WHERE fleet = $1 AND id = $2`, f.name, id)
}

// AnnounceEpoch moves the fleet's epoch forward to at.
func (f *Fleet) AnnounceEpoch(ctx context.Context, at time.Time) error {
	return f.exec(ctx, "announce an epoch", `
		INSERT INTO gatekeeper.fleets AS stored (name, epoch_at) VALUES ($1, $2)
		ON CONFLICT (name) DO UPDATE SET epoch_at = greatest(stored.epoch_at, excluded.epoch_at)`,
		f.name, at)
}

// AnnounceLimits sets the named overrides, and removes the nil ones.
func (f *Fleet) AnnounceLimits(ctx context.Context, overrides map[string]*fleet.Override) error {
	patch, err := json.Marshal(overrides)
	if err != nil {
		return err
	}
	return f.exec(ctx, "announce limits", `
		INSERT INTO gatekeeper.fleets AS stored (name, limits) VALUES ($1, jsonb_strip_nulls($2::jsonb))
		ON CONFLICT (name) DO UPDATE SET limits = jsonb_strip_nulls(stored.limits || $2::jsonb)`,
		f.name, string(patch))
}

func (f *Fleet) exec(ctx context.Context, purpose, statement string, args ...any) error {
	if err := f.store.Ready(ctx); err != nil {
		return err
	}
	if _, err := f.store.reserved.ExecContext(ctx, statement, args...); err != nil {
		return fmt.Errorf("%s: %w", purpose, f.store.noticing(err))
	}
	return nil
}
