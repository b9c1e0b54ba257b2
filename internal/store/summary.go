package store

import (
	"context"
	"time"

	"github.com/riverqueue/river/rivertype"
)

// inQueue selects the jobs of the queue $1. It lists every state because
// River's index starts with that column.
const inQueue = `queue = $1 AND state IN
	('available', 'cancelled', 'completed', 'discarded', 'pending', 'retryable', 'running', 'scheduled')`

// Jobs counts a run's jobs, of which there is one for each shape.
type Jobs struct{ Queued, Running, Retrying, Warmed, Failed int }

// Pending returns how many jobs are not over.
func (j Jobs) Pending() int { return j.Queued + j.Running + j.Retrying }

// Total returns how many jobs there are.
func (j Jobs) Total() int { return j.Pending() + j.Warmed + j.Failed }

// A Run is the state of a run. One that has ended has no pending jobs.
type Run struct {
	ID             RunID
	Target         string
	Started, Ended time.Time // Ended is zero while it is open
	Owned          bool      // by a live process
	Problem        string    // why work on it last stopped, if an operator should know
	Jobs
}

// A Summary is the state of a shard's warming.
type Summary struct {
	Shapes         int
	Unrecorded     string    // as last announced
	Runs           []Run     // the newest first
	Pending        int       // in the open runs
	Warmed, Failed int       // by all runs ever
	LastFinished   time.Time // zero if no run has finished
}

// Jobs counts a run's jobs, in time that grows with their number.
func (s *Shard) Jobs(ctx context.Context, id RunID) (jobs Jobs, err error) {
	err = s.read(ctx, func(q session) error {
		jobs, err = q.jobs(id)
		return err
	})
	return jobs, err
}

// Summary reads the state of warming, in time that grows with the shapes.
func (s *Shard) Summary(ctx context.Context) (sum Summary, err error) {
	type row struct {
		Run
		started, ended, finished int64
		warmed, failed           int
	}
	err = s.read(ctx, func(q session) error {
		// One statement, because a run that is deleted moves into the totals.
		rows, err := collect(q, func(r *row) []any {
			return []any{&r.warmed, &r.failed, &r.finished, &sum.Unrecorded, &r.ID, &r.Target, &r.started, &r.ended, &r.Warmed, &r.Failed, &r.Problem, &r.Owned}
		}, `
			SELECT total.warmed, total.failed, coalesce(finished_at, 0), unrecorded, coalesce(run.id, 0), coalesce(target, ''),
				coalesce(started_at, 0), coalesce(ended_at, 0), coalesce(run.warmed, 0), coalesce(run.failed, 0), coalesce(problem, ''),
				owner IS NOT NULL AND ended_at IS NULL AND heartbeat_at >= {now} - $1
			FROM gatekeeper.shards AS total LEFT JOIN gatekeeper.runs AS run ON shard = total.id
			WHERE total.id = $2 ORDER BY run.id DESC`, LeaseTime.Milliseconds(), q.shard)
		if err != nil {
			return err
		}
		for _, r := range rows {
			sum.Warmed, sum.Failed, sum.LastFinished = r.warmed, r.failed, timeOf(r.finished)
			if r.ID != 0 {
				r.Started, r.Ended = timeOf(r.started), timeOf(r.ended)
				sum.Runs = append(sum.Runs, r.Run)
			}
		}
		for i := range sum.Runs {
			run := &sum.Runs[i]
			if run.Ended.IsZero() {
				if run.Jobs, err = q.jobs(run.ID); err != nil {
					return err
				}
			}
			sum.Pending += run.Pending()
			sum.Warmed += run.Warmed
			sum.Failed += run.Failed
		}
		return q.row(`SELECT count(*) FROM gatekeeper.shapes WHERE shard = $1`, q.shard).Scan(&sum.Shapes)
	})
	return sum, err
}

func (q session) jobs(id RunID) (Jobs, error) {
	type row struct {
		state rivertype.JobState
		n     int
	}
	rows, err := collect(q, func(r *row) []any { return []any{&r.state, &r.n} },
		`SELECT state, count(*) FROM gatekeeper.river_job WHERE `+inQueue+` GROUP BY state`, id.Queue())
	var jobs Jobs
	for _, r := range rows {
		switch r.state {
		case rivertype.JobStateCompleted:
			jobs.Warmed += r.n
		case rivertype.JobStateCancelled, rivertype.JobStateDiscarded:
			jobs.Failed += r.n
		case rivertype.JobStateRetryable:
			jobs.Retrying += r.n
		case rivertype.JobStateRunning:
			jobs.Running += r.n
		default:
			jobs.Queued += r.n
		}
	}
	return jobs, err
}

func timeOf(unixMilli int64) time.Time {
	if unixMilli == 0 {
		return time.Time{}
	}
	return time.UnixMilli(unixMilli)
}
