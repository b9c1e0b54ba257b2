// Package response stands between a handler and its client. It shows each answer
// to the gate first, can hold it back, and lets others end it from outside.
//
// Its promise is that a response which has begun is either finished or visibly
// cut. A stream of events counts as finished wherever its client can resume.
package response

import (
	"errors"
	"maps"
	"net/http"
	"sync"

	"github.com/gatekeeper/gatekeeper/internal/stall"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// maxHeld bounds the body that is held back. A longer one is passed on.
const maxHeld = 64 << 10

var errEnded = errors.New("gatekeeper: the response was ended")

// A Treatment is what becomes of an answer.
type Treatment uint8

const (
	// Pass sends it to the client.
	Pass Treatment = iota
	// Hold keeps it until [Writer.Commit] or [Writer.Discard].
	Hold
	// Drop fails the handler's writes. [Writer.Discard] must follow.
	Drop
)

// A Reviewer sees a writer's answers, on the handler's goroutine.
type Reviewer interface {
	// Review is shown the status and the headers.
	Review(protocol.Answer) Treatment
	// Passing is called just before the client gets an answer.
	Passing(protocol.Answer)
	// Resumable reports whether a stream may end after the event that starts so. With
	// nil, it is asked about a stream that has had none.
	Resumable(event []byte) bool
}

// A Writer is the http.ResponseWriter that the next handler sees. The methods in
// this file are for the handler's goroutine.
type Writer struct {
	client   http.ResponseWriter
	reviewer Reviewer
	cancel   func()
	outer    http.Header // as it was before the handler ran
	meter    stall.Meter
	events   *eventScanner // nil unless the body is a stream of events

	status    int // that the handler has given
	treatment Treatment
	held      []byte

	mu       sync.Mutex // never held during a write
	progress Progress
	between  bool // the body is a stream of events, and may end here
	writing  bool
	conn     *hijacked
	winding  string // the cause for which the stream is to end as soon as it may
	closed   bool   // client belongs to the server again
}

// Init makes w write the answer to r. It calls cancel when it is ended.
func (w *Writer) Init(client http.ResponseWriter, r *http.Request, reviewer Reviewer, cancel func()) {
	w.client, w.reviewer, w.cancel = client, reviewer, cancel
	w.meter.Bind(r)
	if h := client.Header(); len(h) > 0 {
		w.outer = maps.Clone(h)
	}
}

// Header implements http.ResponseWriter.
func (w *Writer) Header() http.Header { return w.client.Header() }

// WriteHeader implements http.ResponseWriter.
func (w *Writer) WriteHeader(status int) {
	switch {
	case w.status != 0:
	case status < http.StatusOK && status != http.StatusSwitchingProtocols:
		w.client.WriteHeader(status)
	default:
		w.status = status
		if w.treatment = w.reviewer.Review(w.Answer()); w.treatment == Pass {
			w.Commit()
		}
	}
}

// Write implements http.ResponseWriter.
func (w *Writer) Write(p []byte) (n int, err error) {
	switch w.WriteHeader(http.StatusOK); {
	case w.treatment == Drop:
		return 0, errEnded
	case w.treatment == Hold && len(w.held)+len(p) <= maxHeld:
		w.held = append(w.held, p...)
		return len(p), nil
	case w.treatment == Hold:
		w.Commit()
	}
	last, err := w.enter()
	if err != nil {
		return 0, err
	}
	part := p
	if w.events != nil {
		part = p[:w.events.scan(p, last)]
	}
	n, err = w.meter.Write(w.client, part)
	if w.leave(n, err); err == nil && n < len(p) {
		err = errEnded
	}
	return n, err
}

// Flush implements http.Flusher.
func (w *Writer) Flush() { _ = w.FlushError() }

// FlushError is Flush for http.ResponseController.
func (w *Writer) FlushError() error {
	if w.WriteHeader(http.StatusOK); w.treatment != Pass {
		return nil
	}
	if _, err := w.enter(); err != nil {
		return err
	}
	defer w.leave(0, nil)
	return w.meter.Do(http.NewResponseController(w.client).Flush)
}

// Unwrap lets http.ResponseController reach the deadlines.
func (w *Writer) Unwrap() http.ResponseWriter { return w.client }

// Answer returns what the handler has answered, with the body that is held. Its
// status is 0 if there is no answer yet.
func (w *Writer) Answer() protocol.Answer {
	return protocol.Answer{Status: w.status, Header: w.Header(), Body: w.held}
}

// Commit passes on the answer that is held, unless the writer has been ended.
func (w *Writer) Commit() {
	a := w.Answer()
	w.treatment = Pass
	if !w.begin(a) {
		return
	}
	w.reviewer.Passing(a) // first, so that the client's next request finds the gate up to date
	w.client.WriteHeader(a.Status)
	if len(a.Body) > 0 {
		_, _ = w.Write(a.Body) // the progress shows a failure
	}
}

// Discard undoes a call of the handler that has sent the client nothing.
func (w *Writer) Discard() {
	w.status, w.treatment, w.held = 0, Pass, nil
	clear(w.Header())
	maps.Copy(w.Header(), w.outer)
}

func (w *Writer) begin(a protocol.Answer) bool {
	if isEventStream(a.Header) {
		w.events = newEventScanner(w.reviewer.Resumable)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.progress.Cause != "" || w.progress.Status != 0 {
		return false
	}
	w.progress.Status, w.between = a.Status, w.events != nil && w.events.mayEnd
	return true
}

// enter starts a write, and says whether it is to stop where the stream may end.
func (w *Writer) enter() (last bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.progress.Cause != "" {
		return false, errEnded
	}
	w.writing = true
	return w.winding != "", nil
}

func (w *Writer) leave(written int, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.writing, w.between = false, w.events != nil && w.events.mayEnd
	w.progress.Bytes += int64(written)
	w.progress.Failed = w.progress.Failed || err != nil
	if w.winding != "" && w.between {
		w.endLocked(w.winding)
	}
}
