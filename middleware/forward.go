package middleware

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/go-chi/chi/v5"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// forward passes the client's request to the next handler. It returns nil if the
// client has had a whole response. Any other result but http.ErrAbortHandler
// means that it has been sent nothing, and that the headers are as they were.
func (x *exchange) forward() error {
	var m mark
	m.set(x.r, x.w.Header())
	for {
		aborted := call(x.next, &x.writer, &x.req)
		if x.out.begun() {
			return x.finish(aborted)
		}
		err := x.settle(aborted)
		if err == nil {
			return x.finish(aborted)
		}
		x.writer = writer{x: x}
		m.rewind()
		if !errors.Is(err, errResend) {
			return err
		}
	}
}

// settle decides on a call that has sent the client nothing. It returns nil once
// it has passed on the handler's answer after all.
func (x *exchange) settle(aborted bool) error {
	if err := x.interruption(); err != nil {
		return err
	}
	switch {
	case x.status != 0 || x.fault != 0:
		replayable := x.r.ContentLength == 0 && (x.r.Method == http.MethodGet || x.r.Method == http.MethodHead)
		if err := x.review(x.answer(), replayable); err != nil {
			return err
		}
		x.status = cmp.Or(x.status, http.StatusGatewayTimeout) // the one fault that stands
	case aborted:
		x.failed = true
		return http.ErrAbortHandler
	default:
		x.status = http.StatusOK // as net/http takes a handler's silence
	}
	if !x.commit() {
		return x.interruption()
	}
	return nil
}

// interruption says why an exchange that has sent nothing was ended, if it was.
func (x *exchange) interruption() error {
	switch _, _, cause := x.out.progress(); cause {
	case "":
		if errors.Is(x.ctx.Err(), context.DeadlineExceeded) {
			return errTimeout
		}
		return x.ctx.Err()
	case CutTimeout:
		x.learn(protocol.Answer{Status: http.StatusGatewayTimeout})
		return errTimeout
	default:
		return refusal(Draining)
	}
}

// finish ends a response that has begun.
func (x *exchange) finish(aborted bool) error {
	x.out.awaitHijacked()
	if betweenEvents, severed := x.out.ending(); severed || aborted && !betweenEvents {
		x.failed = true
		return http.ErrAbortHandler
	}
	return nil
}

// call runs a handler, and reports whether it gave up on its response. Any other
// panic travels on.
func call(h http.Handler, w http.ResponseWriter, r *http.Request) (aborted bool) {
	defer func() {
		p := recover()
		if err, _ := p.(error); errors.Is(err, http.ErrAbortHandler) {
			aborted = true
		} else if p != nil {
			panic(p)
		}
	}()
	h.ServeHTTP(w, r)
	return false
}

// A mark remembers what a call to the next handler changes, so that the handler
// can be called again as if for the first time.
type mark struct {
	route  *chi.Context // chi records its progress here, in place
	routed chi.Context
	header http.Header
	fields []headerField
}

type headerField struct {
	name   string
	values []string
}

func (m *mark) set(r *http.Request, header http.Header) {
	if m.route = chi.RouteContext(r.Context()); m.route != nil {
		m.routed = *m.route // routing only appends to its slices
	}
	m.header, m.fields = header, make([]headerField, 0, len(header))
	for name, values := range header {
		m.fields = append(m.fields, headerField{name, values})
	}
}

func (m *mark) rewind() {
	if m.route != nil {
		*m.route = m.routed
	}
	clear(m.header)
	for _, f := range m.fields {
		m.header[f.name] = f.values
	}
}
