package response

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// bodyWithin is how long [Record] waits for a body after its head.
const bodyWithin = time.Second

// Call runs a handler, and reports whether it gave up on its response. Any other
// panic travels on.
func Call(h http.Handler, w http.ResponseWriter, r *http.Request) (aborted bool) {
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

// Record sends h a request of the gate's own, and returns the answer with the start
// of its body. The status is 0 if h gave up before it had one.
//
// The answer should be short. A handler may take a HEAD for a GET and stream for
// ever, and a body may stall, so it is called off when enough has come, or soon after its
// head.
func Record(h http.Handler, r *http.Request) protocol.Answer {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	rec := &Recorder{head: r.Method == http.MethodHead, enough: cancel}
	defer func() {
		if rec.timer != nil {
			rec.timer.Stop()
		}
	}()
	if aborted := Call(h, rec, r.WithContext(ctx)); !aborted {
		rec.WriteHeader(http.StatusOK)
	}
	return rec.Answer
}

// A Recorder is an http.ResponseWriter that keeps the start of an answer. Its zero
// value accepts a body of any length.
type Recorder struct {
	Answer protocol.Answer

	head   bool
	enough func()
	timer  *time.Timer
}

// Header implements http.ResponseWriter.
func (r *Recorder) Header() http.Header {
	if r.Answer.Header == nil {
		r.Answer.Header = make(http.Header)
	}
	return r.Answer.Header
}

// WriteHeader implements http.ResponseWriter.
func (r *Recorder) WriteHeader(status int) {
	if r.Answer.Status == 0 && status >= http.StatusOK {
		r.Answer.Status = status
		if r.enough != nil {
			r.timer = time.AfterFunc(bodyWithin, r.enough)
		}
	}
}

// Write implements http.ResponseWriter.
func (r *Recorder) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	if len(r.Answer.Body)+len(p) <= maxHeld {
		r.Answer.Body = append(r.Answer.Body, p...)
	} else if r.enough != nil {
		r.enough()
		return 0, errEnded
	}
	return len(p), nil
}

// Flush implements http.Flusher.
func (r *Recorder) Flush() {
	if r.WriteHeader(http.StatusOK); r.head {
		r.enough()
	}
}
