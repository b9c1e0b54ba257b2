package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"time"
)

// LeaseTime is how long after its last heartbeat a run's owner counts as dead.
const LeaseTime = 10 * time.Second

// ErrNotOwner means that a run is another process's, or has ended.
var ErrNotOwner = errors.New("the run is another process's, or has ended")

// A Lease is the sole right to walk a run and to work its jobs. Once it is
// lost, its methods change nothing and return ErrNotOwner.
type Lease struct {
	Run   RunID
	shard *Shard
	owner string
}

// Claim leases an open run that has no live owner, and takes back the jobs
// that the last one left running.
func (s *Shard) Claim(ctx context.Context, id RunID) (*Lease, error) {
	l := &Lease{Run: id, shard: s, owner: rand.Text()}
	err := s.write(ctx, func(q session) error {
		err := owned(q.change(`
			UPDATE gatekeeper.runs SET owner = $2, heartbeat_at = {now}, problem = ''
			WHERE id = $1 AND ended_at IS NULL AND (owner IS NULL OR heartbeat_at < {now} - $3)`,
			id, l.owner, LeaseTime.Milliseconds()))
		if err != nil {
			return err
		}
		return l.takeBack(q)
	})
	if err != nil {
		return nil, err
	}
	return l, nil
}

// Renew is a heartbeat.
func (l *Lease) Renew(ctx context.Context) error {
	return l.write(ctx, func(session) error { return nil })
}

// Advance hands the walk's next batch of shapes to enqueue, and commits what
// that does in tx together with the cursor. It reports whether there are more.
// Every shape comes at least once; one that is used during the walk may come
// twice.
func (l *Lease) Advance(ctx context.Context, enqueue func(tx *sql.Tx, batch []Shape) error) (more bool, err error) {
	err = l.write(ctx, func(q session) error {
		var at cursor
		err := q.row(`SELECT pass, after_used, after_key FROM gatekeeper.runs WHERE id = $1`, l.Run).Scan(&at.pass, &at.usedAt, &at.key)
		if err != nil || at.pass == walked {
			return err
		}
		var batch []Shape
		if at.pass == byUse {
			batch, err = q.shapesByUse(at)
		} else {
			batch, err = q.shapesRecordedSince(int64(l.Run), at)
		}
		if len(batch) > 0 && err == nil {
			err = enqueue(q.tx, batch)
		}
		if err != nil {
			return err
		}
		at = at.after(batch)
		more = at.pass != walked
		return q.exec(`UPDATE gatekeeper.runs SET pass = $2, after_used = $3, after_key = $4 WHERE id = $1`, l.Run, at.pass, at.usedAt, at.key)
	})
	return more, err
}

// TakeBack queues the run's running jobs again. No worker may be busy.
func (l *Lease) TakeBack(ctx context.Context) error { return l.write(ctx, l.takeBack) }

// Finish ends a run whose jobs are all over.
func (l *Lease) Finish(ctx context.Context) error {
	return l.write(ctx, func(q session) error {
		if err := q.exec(`UPDATE gatekeeper.shards SET finished_at = {now} WHERE id = $1`, q.shard); err != nil {
			return err
		}
		return q.end(l.Run)
	})
}

// Release lets a successor claim the run at once. Call it when the workers have
// stopped, even if the lease is lost: it counts what they finished meanwhile.
// problem is why they stopped, if an operator should know.
func (l *Lease) Release(ctx context.Context, problem string) error {
	return l.shard.write(ctx, func(q session) error {
		err := q.exec(`UPDATE gatekeeper.runs SET owner = NULL, problem = $3 WHERE id = $1 AND owner = $2`, l.Run, l.owner, problem)
		if err != nil {
			return err
		}
		return q.tally(l.Run)
	})
}

func (l *Lease) takeBack(q session) error {
	// The attempt is returned too: the shape is not to blame for a crash.
	err := q.exec(`
		UPDATE gatekeeper.river_job SET state = 'available', attempt = attempt - 1
		WHERE state = 'running' AND queue = $1`, l.Run.Queue())
	if err != nil {
		return err
	}
	// River sends a job that a stop interrupted to the back of the queue, but
	// those are the most recently used of the shapes that are left.
	return q.exec(`
		UPDATE gatekeeper.river_job SET scheduled_at = created_at
		WHERE state = 'available' AND queue = $1 AND attempt = 0 AND attempted_at IS NOT NULL`, l.Run.Queue())
}

// write renews the lease and calls f, in one transaction.
func (l *Lease) write(ctx context.Context, f func(session) error) error {
	return l.shard.write(ctx, func(q session) error {
		err := owned(q.change(`UPDATE gatekeeper.runs SET heartbeat_at = {now} WHERE id = $1 AND owner = $2 AND ended_at IS NULL`, l.Run, l.owner))
		if err != nil {
			return err
		}
		return f(q)
	})
}

func owned(changed int64, err error) error {
	if err == nil && changed == 0 {
		return ErrNotOwner
	}
	return err
}
