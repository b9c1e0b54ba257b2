package collapse

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// A spool writes the leader's response into an answer as fast as the upstream sends it,
// so that the pace of the leader's client is nobody else's. Its methods run on the
// leader's goroutine.
type spool struct {
	tap     *tap
	answer  *answer
	streams bool // the leader's client gets the body as it comes, and not only once it is whole
	keep    bool
	block   []byte // the last

	done chan sendResult // set once that client is served on a goroutine of its own
}

// A sendResult is how that goroutine ended.
type sendResult struct {
	err      error
	panicked any
}

func newSpoolLocked(t *tap, streams, keep bool) *spool {
	cache, a := &t.flight.c.cache, t.flight.begun
	if size := a.headSize(); !cache.reserve(a, size, false) {
		cache.charge(a, size)
		keep = false
	}
	return &spool{tap: t, answer: a, streams: streams, keep: keep}
}

// write appends p to the body. It stops short if the cache has no room.
func (s *spool) write(p []byte) (n int) {
	for n < len(p) && (len(s.block) < cap(s.block) || s.grow(len(p)-n)) {
		piece := p[n:min(len(p), n+cap(s.block)-len(s.block))]
		s.block = append(s.block, piece...)
		s.answer.body.extend(s.block)
		n += len(piece)
	}
	return n
}

// grow makes room in the last block. The first block starts as small as it can, since
// most bodies are.
func (s *spool) grow(want int) (ok bool) {
	c, old, size := s.tap.flight.c, s.block, blockSize
	large := len(old) == blockSize
	if large {
		old = nil
		s.tap.flight.heard()
		s.stream()
	} else if least := max(len(old)+want, 2*len(old)); least <= smallBlock {
		size = least
	}
	c.mu.Lock()
	ok = c.cache.reserve(s.answer, int64(size-cap(old)), large && s.tap.q.read.Mode != protocol.Poll)
	c.mu.Unlock()
	if ok {
		s.block = append(newBlock(size), old...)
	}
	return ok
}

// filled reports whether the body has reached a length that its header gave.
func (s *spool) filled() bool {
	return s.answer.field("Content-Length") == strconv.Itoa(s.answer.body.size)
}

// whole reports whether a body that has ended is all of the response, as far as HTTP tells.
func (s *spool) whole() bool {
	for name := range s.tap.header {
		if strings.HasPrefix(name, http.TrailerPrefix) {
			return false
		}
	}
	return s.answer.field("Content-Length") == "" || s.filled() || s.answer.status == http.StatusNotModified
}

// shareLocked gives a whole answer to the followers and to the cache.
func (s *spool) shareLocked() {
	f, q, a := s.tap.flight, &s.tap.q, s.answer
	a.body.end(whole)
	f.settleLocked(a, a.status)
	f.heirLocked().settleLocked(a, a.status)
	s.keep = s.keep && time.Now().Before(a.keepUntil)
	if s.keep {
		f.c.cache.keep(a, q.place())
	}
	if q.read.Mode == protocol.Download && q.read.Offset == q.audience.afterPage {
		q.audience.smallTail = a.page.Tail && a.body.size <= maxSmallTail
	}
}

// writeHeader begins the leader's own response.
func (s *spool) writeHeader() {
	t := s.tap
	switch {
	case s.keep:
		addValues(t.header, "Cache-Status", statusStored)
	case !t.flight.party.Trip().Local:
		addValues(t.header, "Cache-Status", statusMiss)
	}
	s.answer.writeHeader(t.w)
}

// stream has the leader's client read along, if it may, on a goroutine that drain and
// abandon wait for.
func (s *spool) stream() {
	if s.done != nil || !s.streams {
		return
	}
	t := s.tap
	s.done = make(chan sendResult, 1)
	s.writeHeader()
	go func() {
		var result sendResult
		defer func() {
			result.panicked = recover()
			if (result.err != nil || result.panicked != nil) && t.attached() {
				t.flight.leave()
			}
			s.done <- result
		}()
		result.err = t.flight.c.send(t.w, t.q.Request, s.answer)
	}()
}

// drain returns once the leader's client has had all that the body holds.
func (s *spool) drain() (err error) {
	c := s.tap.flight.c
	defer func() { c.release(s.answer, err) }()
	s.answer.body.end(partial)
	if s.done == nil {
		s.writeHeader()
		return c.send(s.tap.w, s.tap.q.Request, s.answer)
	}
	result := <-s.done
	if result.panicked != nil {
		panic(result.panicked)
	}
	return result.err
}

// abandon takes the leader's client off a body that was cut.
func (s *spool) abandon() {
	s.answer.body.end(cut)
	var err error
	if s.done != nil {
		err = (<-s.done).err
	}
	s.tap.flight.c.release(s.answer, err)
}
