package store

import (
	"context"
	"database/sql"
	"errors"
	"strconv"

	"github.com/riverqueue/river"
)

// A RunID names one attempt to warm every shape on one target. A target has at
// most one run that is open, which means not ended.
type RunID int64

// Queue returns the name of the River queue that holds the run's jobs.
func (id RunID) Queue() string { return "warm_" + strconv.FormatInt(int64(id), 10) }

// NewQueue returns a River client whose jobs are in the store. It sets the
// config's Schema.
func (s *Shard) NewQueue(config *river.Config) (*river.Client[*sql.Tx], error) {
	config.Schema = s.store.schema
	return river.NewClient(s.store.river, config)
}

// OpenRun returns the target's open run, or 0.
func (s *Shard) OpenRun(ctx context.Context, target string) (id RunID, err error) {
	err = s.read(ctx, func(q session) error {
		id, err = q.openRun(target)
		return err
	})
	return id, err
}

// Begin returns the target's open run, which it begins if there is none.
func (s *Shard) Begin(ctx context.Context, target string) (id RunID, err error) {
	err = s.write(ctx, func(q session) error {
		if id, err = q.openRun(target); id != 0 || err != nil {
			return err
		}
		id, err = q.begin(target)
		return err
	})
	return id, err
}

// BeginIfUnknown begins a run if there are shapes, and the target has neither a
// witness that it holds them nor an open run.
func (s *Shard) BeginIfUnknown(ctx context.Context, target string) (begun bool, err error) {
	err = s.write(ctx, func(q session) error {
		err := q.row(`
			SELECT EXISTS (SELECT 1 FROM gatekeeper.shapes WHERE shard = $1)
				AND NOT EXISTS (SELECT 1 FROM gatekeeper.witnesses WHERE shard = $1 AND target = $2)
				AND NOT EXISTS (SELECT 1 FROM gatekeeper.runs WHERE shard = $1 AND target = $2 AND ended_at IS NULL)`, q.shard, target).Scan(&begun)
		if begun {
			_, err = q.begin(target)
		}
		return err
	})
	return begun && err == nil, err
}

// Restart begins a run in place of any that is open for the target.
func (s *Shard) Restart(ctx context.Context, target string) error {
	return s.write(ctx, func(q session) error { return q.restart(target) })
}

func (q session) openRun(target string) (id RunID, err error) {
	err = q.row(`SELECT id FROM gatekeeper.runs WHERE shard = $1 AND target = $2 AND ended_at IS NULL`, q.shard, target).Scan(&id)
	if errors.Is(err, sql.ErrNoRows) {
		return 0, nil
	}
	return id, err
}

// begin also dismisses the target's witnesses. The run finds new ones.
func (q session) begin(target string) (id RunID, err error) {
	if err := q.row(`UPDATE gatekeeper.run_sequence SET last_run = last_run + 1 RETURNING last_run`).Scan(&id); err != nil {
		return 0, err
	}
	if err := q.exec(`DELETE FROM gatekeeper.witnesses WHERE shard = $1 AND target = $2`, q.shard, target); err != nil {
		return 0, err
	}
	at := start()
	return id, q.exec(`
		INSERT INTO gatekeeper.runs (id, shard, target, pass, after_used, after_key, heartbeat_at, started_at, warmed, failed)
		VALUES ($1, $2, $3, $4, $5, $6, {now}, {now}, 0, 0)`, id, q.shard, target, at.pass, at.usedAt, at.key)
}

func (q session) restart(target string) error {
	id, err := q.openRun(target)
	if err == nil {
		err = q.end(id)
	}
	if err == nil {
		_, err = q.begin(target)
	}
	return err
}

// end ends a run if it is open.
func (q session) end(id RunID) error {
	ended, err := q.change(`UPDATE gatekeeper.runs SET ended_at = {now} WHERE id = $1 AND ended_at IS NULL`, id)
	if ended == 0 {
		return err
	}
	return q.tally(id)
}

// tally copies a run's outcomes into its row, so that they need not be counted
// again and outlive its jobs.
func (q session) tally(id RunID) error {
	jobs, err := q.jobs(id)
	if err != nil {
		return err
	}
	return q.exec(`UPDATE gatekeeper.runs SET warmed = $2, failed = $3 WHERE id = $1 AND warmed <= $2 AND failed <= $3`,
		id, jobs.Warmed, jobs.Failed)
}
