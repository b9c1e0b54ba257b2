package store

import (
	"context"
	"encoding/json"
)

// A PendingJob is queued, and is hidden from the workers until [Lease.Offer].
type PendingJob struct {
	ID         int64
	Definition string
	Usage      float64
}

// EachPending calls f with the run's pending jobs, in the order of the walk.
func (l *Lease) EachPending(ctx context.Context, f func(PendingJob)) error {
	for after := int64(0); ; {
		var batch []PendingJob
		err := l.shard.read(ctx, func(q session) (err error) {
			// The state is no bare column here, so that the search goes by the ID
			// and does not sort the whole run for each batch.
			batch, err = collect(q, func(j *PendingJob) []any { return []any{&j.ID, &j.Definition, &j.Usage} }, `
				SELECT id, args->>'definition', CAST(coalesce(metadata->>'usage', '0') AS double precision) FROM gatekeeper.river_job
				WHERE id > $2 AND queue = $1 AND CAST(state AS text) = 'pending' ORDER BY id LIMIT $3`, l.Run.Queue(), after, BatchSize)
			return err
		})
		for _, job := range batch {
			f(job)
			after = job.ID
		}
		if err != nil || len(batch) < BatchSize {
			return err
		}
	}
}

// Offer lets the workers have pending jobs. Offering one again changes nothing.
func (l *Lease) Offer(ctx context.Context, ids []int64) error {
	rows := make([]struct{ ID int64 }, len(ids))
	for i, id := range ids {
		rows[i].ID = id
	}
	listed, err := json.Marshal(rows)
	if err != nil {
		return err
	}
	return l.write(ctx, func(q session) error {
		return q.exec(`
			UPDATE gatekeeper.river_job SET state = 'available'
			WHERE id IN (SELECT CAST(value->>'ID' AS bigint) FROM {each}($1)) AND CAST(state AS text) = 'pending'`, string(listed))
	})
}
