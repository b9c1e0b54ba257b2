package collapse

import (
	"errors"
	"hash/crc32"
	"net/http"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/stall"
)

// errLost says that a reader cannot get the rest of its body: that was cut, or has
// moved on without it.
var errLost = errors.New("the rest of the shared body is lost")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A reader sends an answer's body to one client, at that client's pace.
type reader struct {
	c      *Collapser
	answer *answer
	w      http.ResponseWriter
	r      *http.Request
	meter  stall.Meter

	sent   int64
	sum    uint32 // of what was sent while the body might yet be lost
	failed bool   // a write did

	// Guarded by the collapser's mutex.
	block  int // where the body has it
	closed bool
}

// deliver sends q an answer that was meant for another request, and gives up q's place
// among its readers. It reports false, having sent nothing, if the answer is not for q.
func (c *Collapser) deliver(next http.Handler, w http.ResponseWriter, q *request, a *answer, as role) bool {
	rd := &reader{c: c, answer: a, w: w, r: q.Request}
	defer rd.close()
	first := rd.next()
	if first.err != nil || !a.suits(q) {
		return false
	}
	count, cacheStatus := &c.shared, statusCollapsed
	if as == hit {
		count, cacheStatus = &c.hits, statusHit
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
	rd.writeHeader(first)
	err := rd.send(first)
	c.savedBytes.Add(uint64(rd.sent))
	rd.close()
	rd.finish(next, q, err)
	return true
}

// A part is what a reader is to do next.
type part struct {
	bytes  []byte
	last   bool
	length []string        // of the whole body, if that is safe in memory
	wait   <-chan struct{} // there is nothing to send before this
	err    error
}

// next notes how far the reader has come, and returns what follows.
func (rd *reader) next() part {
	rd.c.mu.Lock()
	defer rd.c.mu.Unlock()
	b, block := &rd.answer.body, int(rd.sent/blockSize)
	if b.state == cut || rd.block < b.dropped {
		return part{err: errLost}
	}
	b.move(rd.block, block)
	rd.block = block

	p := part{length: b.length}
	i := block - b.dropped
	if i < len(b.blocks) {
		p.bytes = b.blocks[i][rd.sent%blockSize:]
	}
	if p.last = b.state == ended && i >= len(b.blocks)-1; !p.last && len(p.bytes) == 0 {
		p.wait = b.grew.wait()
	}
	return p
}

// writeHeader gives a body whose length is known that length, which saves framing it.
func (rd *reader) writeHeader(first part) {
	if h := rd.w.Header(); first.length != nil && rd.answer.status == http.StatusOK && h["Content-Length"] == nil {
		h["Content-Length"] = first.length
	}
	rd.w.WriteHeader(rd.answer.status)
}

// send writes the body from p on. The client may hold no permit, so it is here that
// one that stalls is cut.
func (rd *reader) send(p part) error {
	rd.meter.Bind(rd.r)
	defer rd.c.monitor.Watch(&rd.meter, rd.cut)()
	for ; p.err == nil; p = rd.next() {
		var err error
		if p.wait != nil {
			err = rd.await(p.wait)
		} else if len(p.bytes) > 0 {
			err = rd.write(p)
		}
		if err != nil || p.last {
			return err
		}
	}
	return p.err
}

func (rd *reader) write(p part) error {
	if _, err := rd.meter.Write(rd.w, p.bytes); err != nil {
		rd.failed = true
		return err
	}
	if rd.sent += int64(len(p.bytes)); p.length == nil {
		rd.sum = crc32.Update(rd.sum, castagnoli, p.bytes)
	}
	return nil
}

func (rd *reader) flush() error { return rd.meter.Do(http.NewResponseController(rd.w).Flush) }

// await lets the client have what there is, and waits for more.
func (rd *reader) await(more <-chan struct{}) error {
	if err := rd.flush(); err != nil && !errors.Is(err, http.ErrNotSupported) {
		return err
	}
	select {
	case <-more:
		return nil
	case <-rd.r.Context().Done():
		return rd.r.Context().Err()
	}
}

// cut fails the write that is under way. A writer without deadlines is the host's to bound.
func (rd *reader) cut() { _ = http.NewResponseController(rd.w).SetWriteDeadline(time.Unix(1, 0)) }

// close gives up the reader's place. It is idempotent.
func (rd *reader) close() {
	if rd.closed { // only the reader's own goroutine sets it
		return
	}
	rd.c.mu.Lock()
	defer rd.c.mu.Unlock()
	b := &rd.answer.body
	rd.closed, b.leaked = true, b.leaked || rd.failed
	b.detach(rd.block)
	rd.c.cache.release(rd.answer)
}

// finish ends a response for which send has returned err. One that cannot be
// completed is aborted, so that nobody takes a fragment for the whole.
func (rd *reader) finish(next http.Handler, q *request, err error) {
	if errors.Is(err, errLost) {
		err = rd.resume(next, q)
	}
	if err != nil {
		panic(http.ErrAbortHandler)
	}
}
