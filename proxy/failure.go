package proxy

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"syscall"

	"github.com/gatekeeper/gatekeeper/internal/reply"
	"github.com/gatekeeper/gatekeeper/middleware"
)

// A bodyError says that the client's body could not be read.
type bodyError struct{ error }

func (e bodyError) Unwrap() error { return e.error }

// fail answers a request that got no response, unless the gate takes it back.
// Its text never holds err, which may quote the upstream quoting the request.
func fail(w http.ResponseWriter, r *http.Request, err error) {
	ctx := r.Context()
	if body, ok := errors.AsType[bodyError](err); ok {
		failBody(w, r, body)
		return
	}
	switch fault := faultOf(err); {
	case errors.Is(err, errTaken):
	case errors.Is(ctx.Err(), context.Canceled):
		answer(w, r, http.StatusServiceUnavailable, "the request was canceled")
	case ctx.Err() == nil && middleware.Report(ctx, fault):
	case ctx.Err() != nil, fault == middleware.TimedOut:
		answer(w, r, http.StatusGatewayTimeout, "the upstream did not answer in time")
	default:
		answer(w, r, http.StatusBadGateway, "the upstream is not available")
	}
}

func failBody(w http.ResponseWriter, r *http.Request, err error) {
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		answer(w, r, http.StatusRequestEntityTooLarge, "the request's body is too large")
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		answer(w, r, http.StatusRequestTimeout, "the request's body came too slowly")
	} else {
		answer(w, r, http.StatusBadRequest, "the request's body is malformed or incomplete")
	}
}

// noteFraming tells whoever would share a response that a cut of its body cannot be seen.
func noteFraming(r *http.Request, resp *http.Response) {
	if resp.ContentLength < 0 && len(resp.TransferEncoding) == 0 && resp.Body != http.NoBody {
		middleware.Unframed(r.Context())
	}
}

// cut aborts a response whose body the upstream has failed to finish.
func cut(w http.ResponseWriter, r *http.Request) {
	if r.Context().Err() == nil && middleware.Report(r.Context(), middleware.Cut) {
		panic(http.ErrAbortHandler) // the gate has held the response back
	}
	abort(w, r)
}

func abort(w http.ResponseWriter, r *http.Request) {
	reply.Reset(w, r)
	panic(http.ErrAbortHandler)
}

func faultOf(err error) middleware.Fault {
	_, dialing := errors.AsType[dialError](err)
	switch {
	case dialing && (exhausted(err) || errors.Is(err, errCongested)):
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

func answer(w http.ResponseWriter, r *http.Request, status int, message string) {
	reply.Error(w, r, reply.Answer{Status: status, Message: message})
}
