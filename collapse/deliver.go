package collapse

import (
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/stall"
)

// deliver sends q an answer that was meant for another request, counts that, and releases
// the answer. It reports false, having sent nothing, if the answer is not for q.
func (c *Collapser) deliver(next http.Handler, w http.ResponseWriter, q *request, a *answer, count *atomic.Uint64, cacheStatus []string) bool {
	var err error
	defer func() { c.release(a, err) }()
	if !a.suits(q) || !a.intactFor(c.opts.Protocol) || !c.vouch(next, q, a) {
		return false
	}
	count.Add(1)

	h := w.Header()
	a.copyHeader(h)
	addValues(h, "Cache-Status", cacheStatus)
	c.opts.Protocol.Advance(h, q.read.Cursor)
	if a.unmodifiedFor(q) {
		delete(h, "Content-Length")
		w.WriteHeader(http.StatusNotModified)
		return true
	}
	a.writeHeader(w)
	c.savedBytes.Add(uint64(a.body.size))
	err = c.send(w, q.Request, a)
	if err != nil {
		panic(http.ErrAbortHandler) // so that nobody takes a fragment for the whole
	}
	return true
}

// writeHeader gives a whole body its length, which saves framing it.
func (a *answer) writeHeader(w http.ResponseWriter) {
	if h := w.Header(); a.body.length != nil && a.status == http.StatusOK && h["Content-Length"] == nil {
		h["Content-Length"] = a.body.length
	}
	w.WriteHeader(a.status)
}

// send writes a's body at the client's pace. The client may hold no permit, so it is here
// that one that stalls is cut. A writer without deadlines is the host's to bound.
func (c *Collapser) send(w http.ResponseWriter, r *http.Request, a *answer) error {
	var meter stall.Meter
	meter.Bind(r)
	control := http.NewResponseController(w)
	defer c.monitor.Watch(&meter, func() { _ = control.SetWriteDeadline(time.Unix(1, 0)) })()
	for sent := 0; ; {
		piece, more, err := a.body.from(sent)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case more == nil:
			if _, err := meter.Write(w, piece); err != nil {
				return err
			}
			sent += len(piece)
			continue
		}
		if err := meter.Do(control.Flush); err != nil && !errors.Is(err, http.ErrNotSupported) {
			return err
		}
		select {
		case <-more:
		case <-r.Context().Done():
			return r.Context().Err()
		}
	}
}

// release ends one hold on a, by a client for which send has returned err.
func (c *Collapser) release(a *answer, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	a.body.leaked = a.body.leaked || err != nil
	c.cache.release(a)
}
