package proxy

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"syscall"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
)

// staleWithin is how soon after a request a reused connection must die for that to
// count as an unannounced close, which crossed the request on the wire.
const staleWithin = 250 * time.Millisecond

// A staleError says that a request met such a close.
type staleError struct{ error }

// A bodyError says that the client's body could not be read.
type bodyError struct{ error }

func (e bodyError) Unwrap() error { return e.error }

// orStale marks the failure of a request as stale, if its timing fits.
func orStale(err error, reused bool, sent time.Time) error {
	if reused && time.Since(sent) < staleWithin && !isTimeout(err) {
		return staleError{err}
	}
	return err
}

// errTaken says that the gate has taken the request back.
var errTaken = errors.New("the gate has taken the request back")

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

// fail answers a request that got no response, unless the gate takes it back.
// Its text never holds err, which may quote the upstream quoting the request.
func fail(w http.ResponseWriter, r *http.Request, err error) {
	ctx := r.Context()
	if body, ok := errors.AsType[bodyError](err); ok {
		failBody(w, body)
		return
	}
	switch fault := faultOf(err); {
	case errors.Is(err, errTaken):
	case errors.Is(ctx.Err(), context.Canceled):
		reply(w, http.StatusServiceUnavailable, "the request was canceled")
	case ctx.Err() == nil && middleware.Report(ctx, fault):
	case ctx.Err() != nil, fault == middleware.TimedOut:
		reply(w, http.StatusGatewayTimeout, "the upstream did not answer in time")
	default:
		reply(w, http.StatusBadGateway, "the upstream is not available")
	}
}

func failBody(w http.ResponseWriter, err error) {
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		reply(w, http.StatusRequestEntityTooLarge, "the request's body is too large")
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		reply(w, http.StatusRequestTimeout, "the request's body came too slowly")
	} else {
		reply(w, http.StatusBadRequest, "the request's body is malformed or incomplete")
	}
}

// cut aborts a response whose body the upstream has failed to finish.
func cut(r *http.Request) {
	if r.Context().Err() == nil {
		middleware.Report(r.Context(), middleware.Cut)
	}
	panic(http.ErrAbortHandler)
}

func faultOf(err error) middleware.Fault {
	_, dialing := errors.AsType[dialError](err)
	switch {
	case dialing && exhausted(err):
		return middleware.Exhausted
	case dialing:
		return middleware.Unreachable
	case isTimeout(err):
		return middleware.TimedOut
	default:
		return middleware.Cut
	}
}

func exhausted(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return errno == syscall.EMFILE || errno == syscall.ENFILE || errno == syscall.EADDRNOTAVAIL || errno == syscall.ENOBUFS
}

// isTimeout reports whether a deadline of ours has passed. ETIMEDOUT is not one: it
// is the kernel's word that the upstream's host has vanished.
func isTimeout(err error) bool {
	e, ok := errors.AsType[net.Error](err)
	return ok && e.Timeout() && !errors.Is(err, syscall.ETIMEDOUT)
}

// reply writes an error of the proxy's own. The message must need no JSON escapes.
func reply(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, `{"message":"gatekeeper: `+message+`"}`)
}
