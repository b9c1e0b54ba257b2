package warm

import (
	"cmp"
	"context"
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
	Text     string
	Shapes   int
	Examples []string  // as [Label] gives them
	Retry    time.Time // when the first is tried again; zero if they have failed for good
}

// Label shows a shape as the gate does, by its table and short key, and none
// of its where clause.
func Label(definition string) string {
	shape := protocol.Electric().Identify(shapeRequest(context.Background(), definition))
	return fmt.Sprintf("%.64q %s", shape.Name, shape.Key)
}

// causes groups a run's failed and retrying jobs, the commonest cause first.
// Causes are in this package's words, so there are few.
func (w *Warmer) causes(ctx context.Context, run store.RunID) ([]Cause, error) {
	var causes []Cause
	page := river.NewJobListParams().Queues(run.Queue()).First(store.BatchSize).
		States(rivertype.JobStateCancelled, rivertype.JobStateDiscarded, rivertype.JobStateRetryable)
	for {
		list, err := w.queue.JobList(ctx, page)
		if err != nil {
			return nil, err
		}
		for _, row := range list.Jobs {
			causes = addCause(causes, row)
		}
		if len(list.Jobs) < store.BatchSize {
			slices.SortStableFunc(causes, func(a, b Cause) int { return cmp.Compare(b.Shapes, a.Shapes) })
			return causes, nil
		}
		page = page.After(list.LastCursor)
	}
}

func addCause(causes []Cause, row *rivertype.JobRow) []Cause {
	text := "cancelled"
	if len(row.Errors) > 0 {
		text = strings.TrimPrefix(row.Errors[len(row.Errors)-1].Error, "JobCancelError: ")
	}
	retrying := row.State == rivertype.JobStateRetryable
	i := slices.IndexFunc(causes, func(c Cause) bool { return c.Text == text && c.Retry.IsZero() != retrying })
	if i < 0 {
		i, causes = len(causes), append(causes, Cause{Text: text})
	}
	c := &causes[i]
	c.Shapes++
	if retrying && (c.Retry.IsZero() || row.ScheduledAt.Before(c.Retry)) {
		c.Retry = row.ScheduledAt
	}
	var j job
	if len(c.Examples) < maxExamples && json.Unmarshal(row.EncodedArgs, &j) == nil {
		c.Examples = append(c.Examples, Label(j.Definition))
	}
	return causes
}

// retriesAreDistant reports whether the run's next retry is known to be further
// off than is worth waiting.
func (w *Warmer) retriesAreDistant(ctx context.Context, run store.RunID) bool {
	list, err := w.queue.JobList(ctx, river.NewJobListParams().Queues(run.Queue()).First(1).
		States(rivertype.JobStateRetryable, rivertype.JobStateAvailable, rivertype.JobStateRunning).
		OrderBy(river.JobListOrderByScheduledAt, river.SortOrderAsc))
	return err == nil && len(list.Jobs) == 1 && time.Until(list.Jobs[0].ScheduledAt) > w.patience
}
