package proxy

import (
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
)

const (
	// A close that crosses a request on the wire arrives within a round trip of it.
	// staleWithin is the allowance on top of that, for hosts that are busy.
	staleWithin = 250 * time.Millisecond
	// maxRoundTrip bounds the estimate, which is far too high while all answers are
	// those of long polls.
	maxRoundTrip = time.Second
)

// A staleError says that a request met an unannounced close of a reused connection.
type staleError struct{ error }

// errTaken says that the gate has taken the request back.
var errTaken = errors.New("the gate has taken the request back")

// A roundTrip estimates how far away the upstream is, by its quickest answer of this
// minute. The time to connect would miss what lies behind a sidecar or a tunnel.
type roundTrip struct {
	least  atomic.Int64 // a time.Duration
	minute atomic.Int64
	latest atomic.Int64 // when an answer last came, in Unix nanoseconds
}

// observe notes that an answer to a request sent then has begun to arrive.
func (t *roundTrip) observe(sent time.Time) {
	took, minute := int64(time.Since(sent)), sent.Unix()/60
	t.latest.Store(sent.UnixNano() + took)
	if minute > t.minute.Load() {
		t.minute.Store(minute)
		t.least.Store(took)
	} else if took < t.least.Load() {
		t.least.Store(took) // a race loses one sample
	}
}

// answeredSince reports whether any answer has come after then.
func (t *roundTrip) answeredSince(then time.Time) bool { return t.latest.Load() > then.UnixNano() }

// orStale marks the failure of a request as stale, if its timing fits.
func (t *roundTrip) orStale(err error, reused bool, sent time.Time) error {
	if reused && time.Since(sent) < staleWithin+min(time.Duration(t.least.Load()), maxRoundTrip) && !isTimeout(err) {
		return staleError{err}
	}
	return err
}

// resend returns nil if a request that failed with err is to be sent again, on a
// new connection.
func resend(r *http.Request, err error) error {
	if _, stale := errors.AsType[staleError](err); !stale || !resendable(r) || r.Context().Err() != nil {
		return err
	}
	if middleware.Report(r.Context(), middleware.Stale) {
		return errTaken
	}
	return nil
}

// resendable reports whether sending r twice can do no harm.
func resendable(r *http.Request) bool {
	return r.ContentLength == 0 && (r.Method == http.MethodGet || r.Method == http.MethodHead)
}
