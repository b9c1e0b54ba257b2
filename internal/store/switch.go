package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"
)

const (
	// ReplicaLease is how long after its last report a replica counts as lost.
	ReplicaLease = 5 * time.Second
	// replicaListed is how long after its last report a replica is listed.
	replicaListed = ReplicaLease + time.Minute
)

// ErrConflict means that a switch record has changed since it was read.
var ErrConflict = errors.New("another replica has changed the switch")

// A Switch is the record of a shard's latest move to another instance. It stands
// in for the URL that was configured when it was saved, and for no other.
type Switch struct {
	// Version rises with every save. It is 0 when there is no record.
	Version int64
	// Serving is the URL from which a gate that starts now must serve. It becomes
	// an address of the shard.
	Serving string
	// The store keeps the rest as it is given. None of it may hold a credential.
	From, To, Phase string
	Detail          json.RawMessage
}

// A Replica is one gate of a shard, as it last reported.
type Replica struct {
	ID string
	// Version is that of the last switch record on which it has acted.
	Version  int64
	Progress json.RawMessage

	// The store fills in these two.
	Configured string // the URL in its settings
	Lost       bool   // it has not reported within [ReplicaLease]
}

// Switch returns the shard's record, and its replicas in order of ID.
//
// A record that was saved under another configured URL is not returned. It is
// deleted once no replica has that URL, and so outlasts a rolling update.
func (s *Shard) Switch(ctx context.Context) (record Switch, replicas []Replica, err error) {
	err = s.lease(ctx, func(q session) error {
		stored, configured, err := q.switchRecord()
		if err != nil {
			return err
		}
		if replicas, err = q.replicas(); err != nil {
			return err
		}
		switch {
		case configured == s.url:
			record = stored
		case stored.Version != 0 && !slices.ContainsFunc(replicas, func(r Replica) bool { return !r.Lost && r.Configured == configured }):
			return q.exec(`DELETE FROM gatekeeper.switches WHERE shard = $1 AND version = $2`, q.shard, stored.Version)
		}
		return nil
	})
	return record, replicas, err
}

// SaveSwitch replaces the record whose Version next has, and returns next with
// its new Version. If the record is another by now, it returns ErrConflict.
func (s *Shard) SaveSwitch(ctx context.Context, next Switch) (Switch, error) {
	err := s.write(ctx, func(q session) error {
		stored, configured, err := q.switchRecord()
		if err != nil {
			return err
		}
		if configured != s.url {
			stored = Switch{}
		}
		if stored.Version != next.Version {
			return ErrConflict
		}
		err = q.row(`UPDATE gatekeeper.shards SET last_switch = last_switch + 1, url = $2 WHERE id = $1 RETURNING last_switch`,
			q.shard, s.url).Scan(&next.Version)
		if err != nil {
			return err
		}
		err = q.exec(`
			INSERT INTO gatekeeper.switches VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
			ON CONFLICT (shard) DO UPDATE SET version = $2, configured = $3, serving = $4, source = $5, target = $6, phase = $7, detail = $8`,
			q.shard, next.Version, s.url, next.Serving, next.From, next.To, next.Phase, string(next.Detail))
		if err != nil || next.Serving == "" {
			return err
		}
		if next.Serving != cmp.Or(stored.Serving, s.url) {
			// Those from the instance's last time in use would show a loss that is none.
			if err := q.exec(`DELETE FROM gatekeeper.witnesses WHERE shard = $1 AND target = $2`, q.shard, next.Serving); err != nil {
				return err
			}
		}
		return q.addAddress(s.name, next.Serving)
	})
	if err != nil {
		return Switch{}, err
	}
	return next, nil
}

// Report renews a replica's lease, with its acknowledgement and its progress. A
// report that arrives late does not take an acknowledgement back.
func (s *Shard) Report(ctx context.Context, r Replica) error {
	return s.lease(ctx, func(q session) error {
		renewed, err := q.change(`
			UPDATE gatekeeper.replicas SET version = {greatest}(version, $3), progress = $4, reported_at = {now}
			WHERE shard = $1 AND id = $2 AND configured = $5`, q.shard, r.ID, r.Version, string(r.Progress), s.url)
		if err != nil || renewed > 0 {
			return err
		}
		// The table is swept once for each row that is added.
		err = q.exec(`DELETE FROM gatekeeper.replicas WHERE shard = $1 AND (id = $2 OR reported_at < {now} - $3)`,
			q.shard, r.ID, replicaListed.Milliseconds())
		if err != nil {
			return err
		}
		return q.exec(`INSERT INTO gatekeeper.replicas VALUES ($1, $2, $3, $4, $5, {now}) ON CONFLICT DO NOTHING`,
			q.shard, r.ID, s.url, r.Version, string(r.Progress))
	})
}

// Leave deletes a replica's row, so that no switch waits for it.
func (s *Shard) Leave(ctx context.Context, id string) error {
	return s.lease(ctx, func(q session) error {
		return q.exec(`DELETE FROM gatekeeper.replicas WHERE shard = $1 AND id = $2`, q.shard, id)
	})
}

// switchRecord returns the shard's record, and the URL that it was saved under.
func (q session) switchRecord() (record Switch, configured string, err error) {
	_, err = collect(q, func(*struct{}) []any {
		return []any{&configured, &record.Version, &record.Serving, &record.From, &record.To, &record.Phase, (*[]byte)(&record.Detail)}
	}, `SELECT configured, version, serving, source, target, phase, nullif(detail, '') FROM gatekeeper.switches WHERE shard = $1`, q.shard)
	return record, configured, err
}

func (q session) replicas() ([]Replica, error) {
	return collect(q, func(r *Replica) []any {
		return []any{&r.ID, &r.Version, (*[]byte)(&r.Progress), &r.Configured, &r.Lost}
	}, `
		SELECT id, version, nullif(progress, ''), configured, reported_at < {now} - $2 FROM gatekeeper.replicas
		WHERE shard = $1 AND reported_at >= {now} - $3 ORDER BY id`, q.shard, ReplicaLease.Milliseconds(), replicaListed.Milliseconds())
}
