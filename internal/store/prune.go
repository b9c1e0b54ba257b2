package store

import (
	"context"
	"errors"
	"math"
	"time"
)

// keptRuns is how many of a shard's runs are kept however recently they ended.
// It bounds the jobs that an upstream in a crash loop can leave behind.
const keptRuns = 8

// An Announcement is what a recording gate tells the store of itself.
type Announcement struct {
	// Expiry and Retention let other gates prune the shard when its own is gone.
	Expiry, Retention time.Duration
	// Unrecorded is why the gate last left a request out. If it is empty, the
	// reason that the store has stays.
	Unrecorded string
}

// Announce notes that the shard is in use at its configured URL. An address that
// has not been in use within the expiry is given up, so that another upstream can
// have it.
func (s *Shard) Announce(ctx context.Context, a Announcement) error {
	return s.write(ctx, func(q session) error {
		err := q.exec(`
			UPDATE gatekeeper.shards SET url = $2, expiry = $3, retention = $4, unrecorded = coalesce(nullif($5, ''), unrecorded)
			WHERE id = $1`, q.shard, s.url, a.Expiry.Milliseconds(), a.Retention.Milliseconds(), a.Unrecorded)
		if err != nil {
			return err
		}
		err = q.exec(`
			UPDATE gatekeeper.addresses SET used_at = {now}
			WHERE shard = $1 AND (url = $2 OR url IN (SELECT serving FROM gatekeeper.switches WHERE shard = $1))`, q.shard, s.url)
		if err != nil {
			return err
		}
		return q.exec(`DELETE FROM gatekeeper.addresses WHERE shard = $1 AND used_at < {now} - $2`,
			q.shard, max(a.Expiry, time.Hour).Milliseconds())
	})
}

// PruneShapes deletes the shapes not used within expiry, and then the least
// recently used until no more than capacity are left.
//
// It also expires the shapes of abandoned shards, which are those whose gate has
// announced nothing for as long as its own expiry.
func (s *Shard) PruneShapes(ctx context.Context, capacity int, expiry time.Duration) error {
	type policy struct{ shard, expiryMillis int64 }
	var (
		own       int64
		abandoned []policy
	)
	err := s.read(ctx, func(q session) (err error) {
		own = q.shard
		abandoned, err = collect(q, func(p *policy) []any { return []any{&p.shard, &p.expiryMillis} }, `
			SELECT id, expiry FROM gatekeeper.shards
			WHERE id <> $1 AND expiry IS NOT NULL AND EXISTS (SELECT 1 FROM gatekeeper.shapes WHERE shard = id)
				AND NOT EXISTS (SELECT 1 FROM gatekeeper.addresses WHERE shard = id AND used_at >= {now} - expiry)`, own)
		return err
	})
	if err != nil {
		return err
	}
	for _, p := range abandoned {
		if err := s.store.pruneShapes(ctx, p.shard, math.MaxInt32, time.Duration(p.expiryMillis)*time.Millisecond); err != nil {
			return err
		}
	}
	return s.store.pruneShapes(ctx, own, capacity, expiry)
}

func (s *Store) pruneShapes(ctx context.Context, shard int64, capacity int, expiry time.Duration) error {
	// The newest row to go. It is found once, so replicas that prune together
	// agree and do not each delete the excess.
	edge := Shape{UsedAt: time.Now().Add(-expiry).UnixMilli()}
	var edgeKey string
	err := s.read(ctx, func(q session) error {
		over, err := collect(q, shapeFields, `
			SELECT definition, used_at, usage FROM gatekeeper.shapes WHERE shard = $1 AND key = (
				SELECT key FROM gatekeeper.shapes WHERE shard = $1 ORDER BY used_at DESC, key DESC LIMIT 1 OFFSET $2)`, shard, capacity)
		if len(over) > 0 && over[0].UsedAt >= edge.UsedAt {
			edge, edgeKey = over[0], over[0].key()
		}
		return err
	})
	if err != nil {
		return err
	}
	err = s.deleteInBatches(ctx, `
		DELETE FROM gatekeeper.shapes WHERE shard = $1 AND key IN (
			SELECT key FROM gatekeeper.shapes WHERE shard = $1 AND (used_at, key) <= ($2, $3) LIMIT $4)`, shard, edge.UsedAt, edgeKey)
	if err != nil {
		return err
	}
	return s.write(ctx, func(q session) error {
		return q.exec(`
			DELETE FROM gatekeeper.witnesses AS witness WHERE shard = $1 AND (seen_at < {now} - $2
				OR NOT EXISTS (SELECT 1 FROM gatekeeper.shapes WHERE shard = $1 AND key = witness.key))`, shard, expiry.Milliseconds())
	})
}

// PruneRuns deletes, with their jobs, the runs that nobody has worked on within
// retention, and those that have ended and are not among the newest. The runs of
// other shards go by the retention announced for them.
func (s *Shard) PruneRuns(ctx context.Context, retention time.Duration) error {
	var old []RunID
	err := s.write(ctx, func(q session) (err error) {
		old, err = column[RunID](q, `
			SELECT run.id FROM gatekeeper.runs AS run
			JOIN (SELECT id, CASE id WHEN $1 THEN $2 ELSE retention END AS kept FROM gatekeeper.shards) AS policy ON policy.id = run.shard
			WHERE ended_at < {now} - kept OR heartbeat_at < {now} - kept AND heartbeat_at < {now} - $3
				OR ended_at IS NOT NULL AND (SELECT count(*) FROM gatekeeper.runs WHERE shard = run.shard AND id > run.id) >= $4`,
			q.shard, retention.Milliseconds(), LeaseTime.Milliseconds(), keptRuns)
		for _, id := range old {
			err = errors.Join(err, q.end(id))
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, id := range old {
		if err := s.store.deleteRun(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) deleteRun(ctx context.Context, id RunID) error {
	err := s.deleteInBatches(ctx, `
		DELETE FROM gatekeeper.river_job WHERE id IN (
			SELECT id FROM gatekeeper.river_job WHERE `+inQueue+` LIMIT $2)`, id.Queue())
	if err != nil {
		return err
	}
	return s.write(ctx, func(q session) error {
		err := q.exec(`
			UPDATE gatekeeper.shards AS total SET warmed = total.warmed + run.warmed, failed = total.failed + run.failed
			FROM gatekeeper.runs AS run WHERE run.id = $1 AND run.shard = total.id`, id)
		if err != nil {
			return err
		}
		return q.exec(`DELETE FROM gatekeeper.runs WHERE id = $1`, id)
	})
}

// deleteInBatches repeats a statement, whose last parameter is its limit,
// until it has nothing more to delete.
func (s *Store) deleteInBatches(ctx context.Context, statement string, args ...any) error {
	args = append(args, BatchSize)
	for deleted := int64(BatchSize); deleted == BatchSize; {
		err := s.write(ctx, func(q session) (err error) {
			deleted, err = q.change(statement, args...)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
