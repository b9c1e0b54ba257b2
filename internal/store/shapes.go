package store

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// BatchSize is the most rows that one transaction should touch, so that no
// writer keeps another waiting for long.
const BatchSize = 1000

// A Shape is a definition that clients use.
type Shape struct {
	// Definition is a query, as protocol.ElectricDefinition gives it.
	Definition string
	// UsedAt is when a client was last served, in Unix milliseconds.
	UsedAt int64
}

func (s Shape) key() string {
	key := protocol.KeyOf(s.Definition)
	return hex.EncodeToString(key[:])
}

func shapeFields(s *Shape) []any { return []any{&s.Definition, &s.UsedAt} }

// Record adds shapes, or moves their time of use forward.
func (s *Store) Record(ctx context.Context, shapes []Shape) error {
	type row struct {
		Shape
		Key string
	}
	// PostgreSQL lets a statement write each row only once.
	latest := make(map[string]row, len(shapes))
	for _, shape := range shapes {
		if old, ok := latest[shape.Definition]; !ok || shape.UsedAt > old.UsedAt {
			latest[shape.Definition] = row{shape, shape.key()}
		}
	}
	if len(latest) == 0 {
		return nil
	}
	rows, err := json.Marshal(slices.Collect(maps.Values(latest)))
	if err != nil {
		return err
	}
	return s.write(ctx, func(q session) error {
		return q.exec(`
			INSERT INTO gatekeeper.shapes AS shape
			SELECT value->>'Key', value->>'Definition', CAST(value->>'UsedAt' AS bigint), last_run
			FROM {each}($1), gatekeeper.totals WHERE true
			ON CONFLICT (key) DO UPDATE SET used_at = excluded.used_at, last_run = excluded.last_run
			WHERE excluded.used_at > shape.used_at`, string(rows))
	})
}

// EachShape calls f with every shape, the most recently used first, until it
// fails. It may miss a shape that is used meanwhile, which a run's walk does not.
func (s *Store) EachShape(ctx context.Context, f func(Shape) error) error {
	for at := start(); ; {
		var batch []Shape
		err := s.read(ctx, func(q session) (err error) {
			batch, err = q.shapesByUse(at)
			return err
		})
		if err != nil || len(batch) == 0 {
			return err
		}
		for _, shape := range batch {
			if err := f(shape); err != nil {
				return err
			}
		}
		at = at.after(batch)
	}
}

// A cursor is a place in a walk over the shapes.
type cursor struct {
	pass   pass
	usedAt int64
	key    string
}

// A walk makes two passes, because use moves a shape to the front of the
// first, behind the cursor.
type pass int

const (
	byUse    pass = iota // every shape, the most recently used first
	recorded             // the shapes written since the run began, by key
	walked
)

func start() cursor { return cursor{pass: byUse, usedAt: math.MaxInt64} }

// after returns where the walk stands once it has read a batch.
func (c cursor) after(batch []Shape) cursor {
	if len(batch) == 0 {
		return cursor{pass: c.pass + 1}
	}
	last := batch[len(batch)-1]
	return cursor{c.pass, last.UsedAt, last.key()}
}

func (q session) shapesByUse(at cursor) ([]Shape, error) {
	return collect(q, shapeFields, `
		SELECT definition, used_at FROM gatekeeper.shapes WHERE (used_at, key) < ($1, $2)
		ORDER BY used_at DESC, key DESC LIMIT $3`, at.usedAt, at.key, BatchSize)
}

func (q session) shapesRecordedSince(run int64, at cursor) ([]Shape, error) {
	return collect(q, shapeFields, `
		SELECT definition, used_at FROM gatekeeper.shapes WHERE last_run >= $1 AND key > $2
		ORDER BY key LIMIT $3`, run, at.key, BatchSize)
}

// PruneShapes deletes the shapes not used within expiry, and then the least
// recently used until no more than capacity are left.
func (s *Store) PruneShapes(ctx context.Context, capacity int, expiry time.Duration) error {
	// The newest row to go. It is found once, so replicas that prune together
	// agree and do not each delete the excess.
	edge := Shape{UsedAt: time.Now().Add(-expiry).UnixMilli()}
	var edgeKey string
	err := s.read(ctx, func(q session) error {
		over, err := collect(q, shapeFields, `
			SELECT definition, used_at FROM gatekeeper.shapes WHERE key = (
				SELECT key FROM gatekeeper.shapes ORDER BY used_at DESC, key DESC LIMIT 1 OFFSET $1)`, capacity)
		if len(over) > 0 && over[0].UsedAt >= edge.UsedAt {
			edge, edgeKey = over[0], over[0].key()
		}
		return err
	})
	if err != nil {
		return err
	}
	err = s.deleteInBatches(ctx, `
		DELETE FROM gatekeeper.shapes WHERE key IN (
			SELECT key FROM gatekeeper.shapes WHERE (used_at, key) <= ($1, $2) LIMIT $3)`, edge.UsedAt, edgeKey)
	if err != nil {
		return err
	}
	return s.write(ctx, func(q session) error {
		return q.exec(`
			DELETE FROM gatekeeper.witnesses AS witness WHERE seen_at < {now} - $1
				OR NOT EXISTS (SELECT 1 FROM gatekeeper.shapes WHERE key = witness.key)`, expiry.Milliseconds())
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
