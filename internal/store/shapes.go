package store

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// BatchSize is the most rows that one transaction should touch, so that no
// writer keeps another waiting for long.
const BatchSize = 1000

// usageFade is the pause, in milliseconds, that halves a shape's usage.
const usageFade = 24 * 60 * 60 * 1000

// A Shape is a definition that clients use.
type Shape struct {
	// Definition is a query, as protocol.ElectricDefinition gives it.
	Definition string
	// UsedAt is when a client was last served, in Unix milliseconds.
	UsedAt int64
	// Usage is for how many seconds clients have held the shape, added up over all
	// of them, as of UsedAt. Older use counts for less.
	Usage float64
}

func (s Shape) key() string {
	key := protocol.KeyOf(s.Definition)
	return hex.EncodeToString(key[:])
}

// UsageAt returns the shape's usage as it has faded by a later time.
func (s Shape) UsageAt(t time.Time) float64 {
	return s.Usage * usageFade / (usageFade + float64(max(t.UnixMilli()-s.UsedAt, 0)))
}

func shapeFields(s *Shape) []any { return []any{&s.Definition, &s.UsedAt, &s.Usage} }

// Record adds shapes, or moves their time of use forward and adds to their usage.
func (s *Shard) Record(ctx context.Context, shapes []Shape) error {
	faded := fmt.Sprintf(`shape.usage * %[1]d / (%[1]d + {greatest}(excluded.used_at - shape.used_at, 0))`, usageFade)
	return s.upsert(ctx, shapes, faded+` + excluded.usage`)
}

// Import is like Record, but a shape keeps the larger usage, so that importing
// twice is the same as once.
func (s *Shard) Import(ctx context.Context, shapes []Shape) error {
	return s.upsert(ctx, shapes, `{greatest}(shape.usage, excluded.usage)`)
}

// upsert writes shapes. usage is the expression for one that has a row already.
func (s *Shard) upsert(ctx context.Context, shapes []Shape, usage string) error {
	type row struct {
		Shape
		Key string
	}
	// PostgreSQL lets a statement write each row only once.
	merged := make(map[string]row, len(shapes))
	for _, shape := range shapes {
		old := merged[shape.Definition]
		shape.UsedAt, shape.Usage = max(shape.UsedAt, old.UsedAt), shape.Usage+old.Usage
		merged[shape.Definition] = row{shape, shape.key()}
	}
	if len(merged) == 0 {
		return nil
	}
	rows, err := json.Marshal(slices.Collect(maps.Values(merged)))
	if err != nil {
		return err
	}
	return s.write(ctx, func(q session) error {
		return q.exec(`
			INSERT INTO gatekeeper.shapes AS shape
			SELECT $1, value->>'Key', value->>'Definition', CAST(value->>'UsedAt' AS bigint),
				CAST(value->>'Usage' AS double precision), last_run
			FROM {each}($2), gatekeeper.run_sequence WHERE true
			ON CONFLICT (shard, key) DO UPDATE
			SET used_at = {greatest}(shape.used_at, excluded.used_at), usage = `+usage+`, last_run = excluded.last_run`,
			q.shard, string(rows))
	})
}

// Forget deletes the shapes with these definitions, and returns how many there
// were. A run that has queued one still warms it.
func (s *Shard) Forget(ctx context.Context, definitions []string) (forgotten int, err error) {
	for batch := range slices.Chunk(definitions, BatchSize) {
		rows := make([]struct{ Key string }, len(batch))
		for i, definition := range batch {
			rows[i].Key = Shape{Definition: definition}.key()
		}
		keys, err := json.Marshal(rows)
		if err != nil {
			return forgotten, err
		}
		var n int64
		err = s.write(ctx, func(q session) (err error) {
			const listed = ` WHERE shard = $1 AND key IN (SELECT value->>'Key' FROM {each}($2))`
			if n, err = q.change(`DELETE FROM gatekeeper.shapes`+listed, q.shard, string(keys)); err != nil {
				return err
			}
			return q.exec(`DELETE FROM gatekeeper.witnesses`+listed, q.shard, string(keys))
		})
		if err != nil {
			return forgotten, err
		}
		forgotten += int(n)
	}
	return forgotten, nil
}

// EachShape calls f with every shape, the most recently used first, until it
// fails. It may miss a shape that is used meanwhile, which a run's walk does not.
func (s *Shard) EachShape(ctx context.Context, f func(Shape) error) error {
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
		SELECT definition, used_at, usage FROM gatekeeper.shapes WHERE shard = $1 AND (used_at, key) < ($2, $3)
		ORDER BY used_at DESC, key DESC LIMIT $4`, q.shard, at.usedAt, at.key, BatchSize)
}

func (q session) shapesRecordedSince(run int64, at cursor) ([]Shape, error) {
	return collect(q, shapeFields, `
		SELECT definition, used_at, usage FROM gatekeeper.shapes WHERE shard = $1 AND last_run >= $2 AND key > $3
		ORDER BY key LIMIT $4`, q.shard, run, at.key, BatchSize)
}
