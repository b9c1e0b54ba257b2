package warm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// ErrUnauthorized stops a run, since every other shape would fare the same.
var ErrUnauthorized = errors.New("the target wants another secret than GATEKEEPER_WARM_SECRET")

// maxRetryAfter is the longest Retry-After that is believed.
const maxRetryAfter = 24 * time.Hour

// A failure is why one shape is not warm. Its cause is in this package's words.
type failure struct {
	cause      string
	permanent  bool
	retryAfter time.Duration
}

func (f *failure) Error() string { return f.cause }

// snapshot returns a shape's handle once its snapshot has succeeded.
//
// Only the snapshot's last byte shows that. Electric answers offset=now with 200
// even if the snapshot failed, and sends the headers of offset=-1 at the first
// row, so every chunk is read, and thrown away.
func (w *Warmer) snapshot(ctx context.Context, definition string) (handle string, err error) {
	position := url.Values{"offset": {"-1"}}
	for {
		a := w.get(ctx, w.opts.Upstream, definition, position)
		if err := a.err(); err != nil {
			return "", err
		}
		next := a.header.Get("Electric-Offset")
		if _, upToDate := a.header["Electric-Up-To-Date"]; upToDate || !inSnapshot(next) || next == position.Get("offset") {
			return a.handle(), nil
		}
		position = url.Values{"offset": {next}, "handle": {a.handle()}}
	}
}

// inSnapshot reports whether more of the snapshot may follow an offset. Its
// chunks are 0_0, 0_1 and so on, and 0_inf is its end.
func inSnapshot(offset string) bool { return strings.HasPrefix(offset, "0_") && offset != "0_inf" }

// err returns nil for a whole answer from Electric, ErrUnauthorized, or a
// *failure.
func (a *answer) err() error {
	switch s := a.status; {
	case s == http.StatusUnauthorized:
		return fmt.Errorf("%w (%s)", ErrUnauthorized, a.statusLine())
	case s == http.StatusBadRequest:
		return &failure{cause: rejection(a.body), permanent: true}
	case s >= http.StatusInternalServerError, s == http.StatusTooManyRequests, s == http.StatusRequestTimeout, s == http.StatusConflict:
		return &failure{cause: a.statusLine(), retryAfter: retryAfter(a.header.Get("Retry-After"))}
	case s >= http.StatusMultipleChoices:
		return &failure{cause: a.statusLine(), permanent: true}
	case a.cut:
		return &failure{cause: "the response was cut short"}
	case a.handle() == "":
		return &failure{cause: a.statusLine() + " without a shape handle, so not from Electric", permanent: true}
	}
	return nil
}

// invalidShape starts the cause of a 400 that complains of the definition. It is
// stored with the job.
const invalidShape = "400 Bad Request: invalid "

// rejection names what a 400 complains of, without the complaint.
func rejection(body []byte) string {
	var complaint struct{ Errors map[string]json.RawMessage }
	_ = json.Unmarshal(body, &complaint) // Any other body names nothing.
	var names []string
	for _, name := range protocol.ElectricParameters() {
		if complaint.Errors[name] != nil {
			names = append(names, name)
		}
	}
	if names == nil {
		return "400 Bad Request"
	}
	return invalidShape + strings.Join(names, ", ")
}

// retryAfter reads a Retry-After of either form. A bad one counts as none.
func retryAfter(value string) time.Duration {
	if date, err := http.ParseTime(value); err == nil {
		return min(max(time.Until(date), 0), maxRetryAfter)
	}
	seconds, _ := strconv.ParseUint(value, 10, 32) // 0 if malformed, the largest if too large
	return min(time.Duration(seconds)*time.Second, maxRetryAfter)
}
