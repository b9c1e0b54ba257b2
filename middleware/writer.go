package middleware

import (
	"bufio"
	"net"
	"net/http"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// maxHeld bounds the body that is held back. A longer one is passed on.
const maxHeld = 64 << 10

// A writer is the http.ResponseWriter that the next handler sees. It shows the
// gate each answer before the client has it. A 502, 503 or 504 it holds back
// until the handler has returned, since the request may yet be sent again.
type writer struct {
	x       *exchange
	status  int
	holding bool
	held    []byte
}

func (w *writer) Header() http.Header { return w.x.w.Header() }

func (w *writer) WriteHeader(status int) {
	switch opts := &w.x.gate.opts; {
	case w.status != 0:
	case status < http.StatusOK && status != http.StatusSwitchingProtocols:
		w.x.w.WriteHeader(status)
	default:
		w.status = status
		w.holding = w.answer().Unavailable() && opts.Exists == nil && !opts.DryRun
		if !w.holding {
			w.commit()
		}
	}
}

func (w *writer) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	if w.holding {
		if len(w.held)+len(p) <= maxHeld {
			w.held = append(w.held, p...)
			return len(p), nil
		}
		w.commit()
	}
	n, err := w.x.out.write(p, w.x.gate.draining.Err() != nil)
	w.x.failed = w.x.failed || err != nil
	return n, err
}

func (w *writer) Flush() { _ = w.FlushError() }

func (w *writer) FlushError() error {
	if w.WriteHeader(http.StatusOK); w.holding {
		return nil
	}
	return w.x.out.flush()
}

func (w *writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, rw, err := w.x.out.hijack()
	if err == nil && w.status == 0 {
		w.status = http.StatusSwitchingProtocols
		w.x.learn(w.answer())
	}
	return conn, rw, err
}

func (w *writer) Unwrap() http.ResponseWriter { return w.x.w }

func (w *writer) answer() protocol.Answer {
	return protocol.Answer{Status: w.status, Header: w.Header(), Body: w.held}
}

// commit learns from the answer and passes it on, in that order: the client's
// next request must find the cache up to date. It reports false if the gate has
// ended the exchange.
func (w *writer) commit() bool {
	x, a := w.x, w.answer()
	w.holding = false
	if !x.out.begin(a.Status, a.Header) {
		return false
	}
	x.learn(a)
	x.attach()
	x.w.WriteHeader(a.Status)
	if len(a.Body) > 0 {
		_, _ = w.Write(a.Body) // a failure is noted there
	}
	return true
}
