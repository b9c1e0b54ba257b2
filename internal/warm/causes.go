package warm

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"github.com/gatekeeper/gatekeeper/internal/store"
	"github.com/gatekeeper/gatekeeper/protocol"
)

const maxExamples = 3

// A Cause is why some shapes are not warm.
type Cause struct {
	Text     string    `json:"text"`
	Shapes   int       `json:"shapes"`
	Examples []string  `json:"examples"`       // as [Label] gives them
	Retry    time.Time `json:"retry,omitzero"` // when the first is tried again; zero if they have failed for good
}

// Identify returns what a gate makes of a request for a definition.
func Identify(definition string) protocol.Request {
	return protocol.Electric().Identify(shapeRequest(context.Background(), definition))
}

// Label shows a shape as the gate does, by its table and short key, and none
// of its where clause.
func Label(definition string) string {
	shape := Identify(definition)
	return fmt.Sprintf("%.64q %s", shape.Name, shape.Key)
}

// A failedJob has failed for good, or waits for a retry.
type failedJob struct {
	job
	cause string
	retry time.Time // zero if there is none
}

// eachFailed calls f with a run's failed jobs, until it returns false.
func eachFailed(ctx context.Context, queue *river.Client[*sql.Tx], run store.RunID, f func(failedJob) bool) error {
	page := river.NewJobListParams().Queues(run.Queue()).First(store.BatchSize).
		States(rivertype.JobStateCancelled, rivertype.JobStateDiscarded, rivertype.JobStateRetryable)
	for {
		list, err := queue.JobList(ctx, page)
		if err != nil {
			return err
		}
		for _, row := range list.Jobs {
			failed := failedJob{cause: "cancelled"}
			if err := json.Unmarshal(row.EncodedArgs, &failed.job); err != nil {
				return fmt.Errorf("read job %d: %w", row.ID, err)
			}
			if len(row.Errors) > 0 {
				failed.cause = strings.TrimPrefix(row.Errors[len(row.Errors)-1].Error, "JobCancelError: ")
			}
			if row.State == rivertype.JobStateRetryable {
				failed.retry = row.ScheduledAt
			}
			if !f(failed) {
				return nil
			}
		}
		if len(list.Jobs) < store.BatchSize {
			return nil
		}
		page = page.After(list.LastCursor)
	}
}

// addCause counts a job under its cause, and keeps the commonest cause first.
// Causes are in this package's words, so there are few.
func addCause(causes []Cause, j failedJob) []Cause {
	i := slices.IndexFunc(causes, func(c Cause) bool { return c.Text == j.cause && c.Retry.IsZero() == j.retry.IsZero() })
	if i < 0 {
		i, causes = len(causes), append(causes, Cause{Text: j.cause, Retry: j.retry})
	}
	c := &causes[i]
	c.Shapes++
	if j.retry.Before(c.Retry) {
		c.Retry = j.retry
	}
	if len(c.Examples) < maxExamples {
		c.Examples = append(c.Examples, Label(j.Definition))
	}
	slices.SortStableFunc(causes, func(a, b Cause) int { return cmp.Compare(b.Shapes, a.Shapes) })
	return causes
}

// unlessLater returns errLater if a run has only distant retries left.
func (w *Warmer) unlessLater(ctx context.Context, run store.RunID, jobs store.Jobs) error {
	if jobs.Retrying > 0 && jobs.Retrying == jobs.Pending() && w.retriesAreDistant(ctx, run) {
		return errLater
	}
	return nil
}

// retriesAreDistant reports whether the run's next job is known to be further
// off than is worth waiting.
func (w *Warmer) retriesAreDistant(ctx context.Context, run store.RunID) bool {
	list, err := w.queue.JobList(ctx, river.NewJobListParams().Queues(run.Queue()).First(1).
		States(rivertype.JobStateRetryable, rivertype.JobStateAvailable, rivertype.JobStatePending, rivertype.JobStateRunning).
		OrderBy(river.JobListOrderByScheduledAt, river.SortOrderAsc))
	return err == nil && len(list.Jobs) == 1 && time.Until(list.Jobs[0].ScheduledAt) > w.patience
}
