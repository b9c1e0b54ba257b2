package warm

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// askTimeout bounds one question to the live upstream.
const askTimeout = 10 * time.Second

// review fills in why a run's shapes are not warm, and forgets those that are no
// shapes any more, as when their table was dropped.
//
// A 400 from the target alone does not show that, since the target may be on the
// wrong database. The live upstream must reject the shape too. With a nil live,
// nothing is forgotten.
func (w *Warmer) review(ctx context.Context, report *Report, live http.Handler) error {
	var (
		invalid []string
		// A question creates a shape that is valid, so one such answer ends the
		// questions about its table.
		valid = make(map[string]bool)
	)
	err := eachFailed(ctx, w.queue, report.Run, func(j failedJob) bool {
		if table := Identify(j.Definition).Table; live != nil && strings.HasPrefix(j.cause, invalidShape) && !valid[table] {
			switch err := w.ask(ctx, live, j.Definition); {
			case err == nil:
				valid[table] = true
			case strings.HasPrefix(err.Error(), invalidShape):
				invalid = append(invalid, j.Definition)
				return true
			default:
				report.Unasked, live = err, nil
			}
		}
		report.Causes = addCause(report.Causes, j)
		return true
	})
	if _, forgetErr := w.opts.Store.Forget(ctx, invalid); forgetErr != nil {
		return errors.Join(err, forgetErr)
	}
	report.Forgotten = len(invalid)
	return err
}

func (w *Warmer) ask(ctx context.Context, live http.Handler, definition string) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	a := w.get(ctx, live, definition, url.Values{"offset": {"now"}})
	if a.status == http.StatusUnauthorized { // which err would blame on the target
		return errors.New(a.statusLine())
	}
	return a.err()
}
