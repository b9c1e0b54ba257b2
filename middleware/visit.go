package middleware

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/protocol"
	"github.com/gatekeeper/gatekeeper/shapecache"
)

// Besides a refusal and the error of the request's context, these are how a step
// tells the visit what is to happen next.
var (
	errAgain   = errors.New("resolve the request again")
	errProbed  = errors.New("the probe found the resource ready")
	errTimeout = errors.New("no headers came in time")
)

// A visit is one request, from its arrival to its answer.
type visit struct {
	gate *Gate
	next http.Handler
	w    http.ResponseWriter
	r    *http.Request

	shape  protocol.Request
	isPoll bool

	seen  shapecache.Sighting // unused with the host's Exists
	class admission.Class     // as last resolved

	waited   time.Duration // in all
	reported time.Duration // the part of it that earlier permits have reported
	replays  int
	underway bool // its probe has run, so a drain lets it finish
	landings int  // flights that landed, and yet left it without a resource

	// Most visits are one read, which this saves an allocation. A creation is not
	// put here, where a parked poll would keep it and its flight alive.
	reading exchange
}

func (v *visit) serve() {
	err := v.attempt()
	for errors.Is(err, errAgain) {
		err = v.attempt()
	}
	if err != nil {
		v.fail(err)
	}
}

// attempt takes the request once through the gate. It returns nil if the client
// has had its response.
func (v *visit) attempt() error {
	if err := v.r.Context().Err(); err != nil {
		return err
	}
	exists, err := v.resolve()
	switch {
	case v.gate.opts.DryRun:
		return v.rehearse(exists)
	case err != nil:
		return err
	case !exists:
		if err := v.create(); !errors.Is(err, errProbed) {
			return err
		}
		v.underway = !v.isPoll
	case v.isPoll && v.shape.Handle != "" && v.gate.opts.Exists == nil:
		return v.poll()
	}
	return v.read()
}

// resolve finds out whether the resource exists.
func (v *visit) resolve() (bool, error) {
	if v.gate.opts.Exists != nil {
		return v.lookUp()
	}
	v.seen = v.gate.cache.Resolve(shapecache.Key(v.shape.Key))
	return v.seen.Ready(), nil
}

// read serves a request for a resource that exists.
func (v *visit) read() error {
	v.class = v.readClass()
	permit, waited, err := v.acquire(v.gate.buckets[v.class])
	if err != nil {
		return err
	}
	if waited && v.gate.opts.Exists == nil {
		// The resource, or its whole epoch, may have gone in the meantime.
		if exists, _ := v.resolve(); !exists {
			permit.Release()
			return errAgain
		}
	}
	return v.exchange(permit, nil).run((*exchange).forward)
}

func (v *visit) readClass() admission.Class {
	if v.shape.Kind == protocol.Subset {
		return admission.Subset
	}
	return admission.Existing
}

// fail ends a visit whose client has not had a whole response.
func (v *visit) fail(err error) {
	var r refusal
	switch {
	case errors.As(err, &r):
		v.refuse(Reason(r))
	case errors.Is(err, http.ErrAbortHandler):
		panic(http.ErrAbortHandler)
	case errors.Is(err, errTimeout):
		v.reply(http.StatusGatewayTimeout, admission.Jitter(), timeoutBody)
	case errors.Is(err, context.DeadlineExceeded):
		v.refuse(Timeout)
	default:
		// The client has most likely left. If the context ended for another
		// reason, saying nothing would hand the client an empty 200.
		v.reply(http.StatusServiceUnavailable, admission.Jitter(), canceledBody)
	}
}
