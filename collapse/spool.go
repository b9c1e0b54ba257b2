package collapse

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// patience is how long, in all, a body that has no room to grow holds up its fastest
// reader for the sake of slower ones. After that they are left to fetch the rest.
const patience = time.Second

// A spool writes the leader's response into an answer as fast as the upstream sends
// it, so that no client's pace is another's. Its methods run on the leader's goroutine.
type spool struct {
	tap        *tap
	answer     *answer
	generation uint64
	streams    bool // followers get the body as it comes, and not only once it is whole
	keep       bool

	block   []byte // the last
	written int64
	held    time.Duration // of its patience

	own  reader       // the leader's client
	done chan outcome // set once own runs on a goroutine of its own
}

// An outcome is how a reader's goroutine ended.
type outcome struct {
	err      error
	panicked any
}

func newSpoolLocked(t *tap, a *answer, streams, keep bool) *spool {
	c := t.flight.c
	if size := a.headSize(); !c.cache.reserve(a, size, false) {
		c.cache.charge(a, size)
		keep = false
	}
	c.cache.attach(a, 1)
	return &spool{
		tap: t, answer: a, generation: t.flight.audience.resource.generation, streams: streams, keep: keep,
		own: reader{c: c, answer: a, w: t.w, r: t.q.Request},
	}
}

// write appends p to the body. It stops short, with no error, if the rest is better
// written straight to the leader's client.
func (s *spool) write(p []byte) (n int, err error) {
	c := s.tap.flight.c
	for n < len(p) {
		if len(s.block) == cap(s.block) {
			if ok, err := s.grow(len(p) - n); !ok {
				return n, err
			}
		}
		piece := p[n:min(len(p), n+cap(s.block)-len(s.block))]
		s.block = append(s.block, piece...)
		n += len(piece)
		s.written += int64(len(piece))

		c.mu.Lock()
		s.answer.body.extend(s.block)
		c.mu.Unlock()
	}
	return n, nil
}

// grow makes room in the last block. The first block starts as small as it can, since
// most bodies are.
func (s *spool) grow(want int) (ok bool, err error) {
	old, size := s.block, blockSize
	if s.written >= blockSize {
		old = nil
		s.start()
	} else if least := max(len(old)+want, 2*len(old)); least <= smallBlock {
		size = least
	}
	if ok, err := s.reserve(int64(size - cap(old))); !ok {
		return false, err
	}
	if size == blockSize {
		s.block = append(blocks.Get().(*[blockSize]byte)[:0], old...)
	} else {
		s.block = append(make([]byte, 0, size), old...)
	}
	return true, nil
}

// reserve gets n bytes for the body. If the cache has none, the body becomes a window
// that slides along as its readers do.
func (s *spool) reserve(n int64) (ok bool, err error) {
	f, b := s.tap.flight, &s.answer.body
	c := f.c
	c.mu.Lock()
	defer c.mu.Unlock()
	for !c.cache.reserve(s.answer, n, s.written >= blockSize && s.tap.q.read.Mode != protocol.Poll) {
		s.keep = false
		f.closeLocked()
		f.settleLocked(nil, s.answer.status) // those who have had nothing yet lose nothing

		switch {
		case f.ctx.Err() != nil:
			return false, f.ctx.Err()
		case b.full() && (b.at[0] == 0 || b.starved() && s.held >= patience):
			b.dropFirst()
			c.cache.charge(s.answer, -blockSize)
		case b.readers == 1 && !s.own.closed && s.own.block >= b.dropped && len(b.blocks) <= 1:
			return false, nil
		case !b.full(): // a window needs one block
			c.cache.charge(s.answer, n)
			return true, nil
		default:
			moved, starved := b.moved.wait(), b.starved()
			c.mu.Unlock()
			s.await(moved, starved)
			c.mu.Lock()
		}
	}
	return true, nil
}

// await waits for a reader to move on. While one is starved, that draws on the patience.
func (s *spool) await(moved <-chan struct{}, starved bool) {
	var spent <-chan time.Time
	if starved {
		defer func(began time.Time) { s.held += time.Since(began) }(time.Now())
		spent = time.After(max(patience-s.held, time.Millisecond))
	}
	select {
	case <-moved:
	case <-spent:
	case <-s.tap.flight.ctx.Done():
	}
}

// whole reports whether a body that has ended is all of the response.
func (s *spool) whole() bool {
	for name := range s.tap.header {
		if strings.HasPrefix(name, http.TrailerPrefix) {
			return false
		}
	}
	return s.answer.field("Content-Length") == "" || s.filled() || s.answer.status == http.StatusNotModified
}

// filled reports whether the body has reached a length that its header gave.
func (s *spool) filled() bool {
	return s.answer.field("Content-Length") == strconv.FormatInt(s.written, 10)
}

// endLocked ends the body. A whole one goes to the followers and into the cache.
func (s *spool) endLocked(state bodyState, whole bool) {
	f, a := s.tap.flight, s.answer
	a.body.end(state)
	if whole {
		if a.body.dropped == 0 {
			a.body.length = []string{strconv.FormatInt(s.written, 10)}
		}
		f.settleLocked(a, a.status)
		if res := f.audience.resource; s.keep && s.generation == res.generation && (!a.page.Tail || a.page.End == res.tip) {
			f.c.cache.keep(a, res, s.tap.q.place(f.audience))
		}
	}
	f.c.cache.release(a)
}

// writeHeader begins the leader's own response, and returns its first part.
func (s *spool) writeHeader() part {
	cacheStatus := statusMiss
	if s.keep {
		cacheStatus = statusStored
	}
	addValues(s.tap.header, "Cache-Status", cacheStatus)
	first := s.own.next()
	s.own.writeHeader(first)
	return first
}

// start has the leader's client read along, on a goroutine that drain waits for.
func (s *spool) start() {
	if s.done != nil {
		return
	}
	s.done = make(chan outcome, 1)
	first := s.writeHeader()
	go func() {
		var o outcome
		defer func() {
			o.panicked = recover()
			s.own.close()
			if (o.err != nil || o.panicked != nil) && s.tap.attached() {
				s.tap.flight.leave()
			}
			s.done <- o
		}()
		o.err = s.own.send(first)
	}()
}

// drain returns once the leader's client has had all of a body that has ended.
func (s *spool) drain() error {
	if s.done == nil {
		defer s.own.close()
		return s.own.send(s.writeHeader())
	}
	o := <-s.done
	if o.panicked != nil {
		panic(o.panicked)
	}
	return o.err
}

// spill ends the body early, so that the rest can go straight to the leader's client.
func (s *spool) spill() error {
	c := s.tap.flight.c
	c.mu.Lock()
	s.endLocked(ended, false)
	c.mu.Unlock()
	s.block = nil
	return s.drain()
}

// abandon takes the leader's client off a body that was cut.
func (s *spool) abandon() {
	if s.done == nil {
		s.own.close()
		return
	}
	<-s.done
}
