package upstream

import (
	"container/list"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// ErrDoubted says that every resource has been doubted while a request waited.
var ErrDoubted = errors.New("the upstream may have lost its resources")

const (
	// rescoutEvery is how often a wave that has no news sends another scout.
	rescoutEvery = 50 * time.Millisecond
	// rescoutTableEvery is how often that may be one of the same table, whose requests
	// may all be slow.
	rescoutTableEvery = time.Second
)

// A Wave bounds the reads that the gate sends on trust.
//
// A balancer can switch to an empty instance without a word. Every read that
// reaches it before its first answer is back starts a creation. So only a few
// resources at a time may have a read out that nothing has vouched for. An answer
// under the believed handle vouches for all reads that were sent before its own,
// and lets those that wait go in greater number.
//
// Now and then a read is made a scout, and nobody waits for anything else. A poll on a live
// handle says nothing for long, so as a scout it first sends a probe. Any read may be slow
// or lost, so while no answer comes more scouts are sent, and those all probe.
//
// The zero value is ready to use once it has a floor, and safe for concurrent use.
type Wave struct {
	mu        sync.Mutex
	floor     int
	roundTrip time.Duration
	flow      int                     // takes its place while scouts are out, if it is more
	sent      uint64                  // reads, ever
	since     uint64                  // sent, at the last reset
	trusted   map[protocol.Key]uint64 // the number of each resource's first read
	order     []Pass                  // the same by number, with some that have ended

	scouts, unscouted int
	scouted           map[string]time.Time // each table's last late scout since an answer came
	waiting           list.List            // of *waveWaiter
	rescouting        bool                 // a timer runs
}

// A Pass lets one read go. Its zero value is none.
type Pass struct {
	// Scout says that others wait for its answer. Late says that they do so because the
	// scouts before it have had none.
	Scout, Late bool

	wave   *Wave
	key    protocol.Key
	number uint64
}

type waveWaiter struct {
	key     protocol.Key
	table   string
	arrived uint64
	since   time.Time
	pass    chan Pass // closed at a reset
}

// SetFloor says for how many resources reads may be out with no evidence at all.
// It is at least what it takes to start an epoch.
func (w *Wave) SetFloor(n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.floor = max(n, lossCount)
}

func (w *Wave) setRoundTrip(d time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.roundTrip = d
}

// Try returns a pass unless that would take waiting. The caller must end it.
func (w *Wave) Try(key protocol.Key) (Pass, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.tryLocked(key)
}

// Wait is like Try, but waits. It fails with [ErrDoubted] or the cause of ctx.
func (w *Wave) Wait(ctx context.Context, key protocol.Key, table string) (Pass, error) {
	w.mu.Lock()
	if p, ok := w.tryLocked(key); ok {
		w.mu.Unlock()
		return p, nil
	}
	waiter := &waveWaiter{key: key, table: table, arrived: w.sent, since: time.Now(), pass: make(chan Pass, 1)}
	place := w.waiting.PushBack(waiter)
	w.scheduleLocked()
	w.mu.Unlock()

	select {
	case p, ok := <-waiter.pass:
		if !ok {
			return p, ErrDoubted
		}
		return p, nil
	case <-ctx.Done():
	}
	w.mu.Lock()
	w.waiting.Remove(place) // unless it has been
	w.mu.Unlock()
	select {
	case p := <-waiter.pass:
		p.End(false)
	default:
	}
	return Pass{}, context.Cause(ctx)
}

// End says that the read has had its answer, or never will, and whether that
// confirmed its handle. Only the first call counts.
func (p *Pass) End(confirmed bool) {
	w := p.wave
	if w == nil {
		return
	}
	p.wave = nil
	w.mu.Lock()
	defer w.mu.Unlock()
	if p.number <= w.since {
		return
	}
	if p.Scout {
		w.scouts--
	}
	before, wide := len(w.trusted), 0
	w.forgetLocked(*p)
	if confirmed {
		w.vouchLocked(p.number)
	}
	if confirmed || w.scouts == 0 {
		w.scouted = nil
	}
	// The answer says nothing of what may have set off reads that came after it was
	// asked for. Those only keep up their steady flow.
	if vouched := before - len(w.trusted); confirmed && vouched > 0 {
		w.flow, wide = before+vouched/4, len(w.trusted)+Growth*vouched
	} else if confirmed {
		w.flow = max(w.flow, before)
	}
	for w.waiting.Len() > 0 {
		next := w.waiting.Front().Value.(*waveWaiter)
		if w.fullLocked() && (len(w.trusted) >= wide || next.arrived >= p.number) {
			break
		}
		w.waiting.Remove(w.waiting.Front())
		next.pass <- w.passLocked(next.key, false)
	}
	if w.scouts == 0 {
		w.flow = 0 // it has dried up
	}
}

// reset drops all evidence, and sends back those who wait.
func (w *Wave) reset() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.waiting.Len() > 0 {
		close(w.waiting.Remove(w.waiting.Front()).(*waveWaiter).pass)
	}
	w.since, w.trusted, w.order, w.flow, w.scouts, w.unscouted, w.scouted = w.sent, nil, nil, 0, 0, 0, nil
}

func (w *Wave) scheduleLocked() {
	if !w.rescouting && w.waiting.Len() > 0 {
		w.rescouting = true
		time.AfterFunc(rescoutEvery, w.rescout)
	}
}

// rescout makes a scout of the first waiter whose table has not had one lately, once the
// scouts that were out when it came should have been answered.
func (w *Wave) rescout() {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	for e := w.waiting.Front(); e != nil; e = e.Next() {
		next := e.Value.(*waveWaiter)
		if now.Sub(next.since) > w.roundTrip && now.Sub(w.scouted[next.table]) >= rescoutTableEvery {
			w.waiting.Remove(e)
			if w.scouted == nil {
				w.scouted = make(map[string]time.Time)
			}
			w.scouted[next.table] = now
			next.pass <- w.passLocked(next.key, true)
			break
		}
	}
	w.rescouting = false
	w.scheduleLocked()
}

func (w *Wave) tryLocked(key protocol.Key) (Pass, bool) {
	if _, again := w.trusted[key]; !again && w.fullLocked() {
		return Pass{}, false
	}
	return w.passLocked(key, false), true
}

// fullLocked is false with no scout out, or nothing would make room.
func (w *Wave) fullLocked() bool { return len(w.trusted) >= max(w.floor, w.flow) && w.scouts > 0 }

func (w *Wave) passLocked(key protocol.Key, late bool) Pass {
	w.sent++
	p := Pass{wave: w, key: key, number: w.sent}
	if _, again := w.trusted[key]; again { // it can create nothing more
		return p
	}
	w.unscouted = min(w.unscouted, len(w.trusted)) + 1
	if p.Scout = late || w.unscouted >= w.floor/2 || len(w.trusted) >= w.floor && w.scouts == 0; p.Scout {
		w.scouts, w.unscouted, p.Late = w.scouts+1, 0, late
	}
	if len(w.order) > 2*len(w.trusted)+w.floor {
		w.order = slices.DeleteFunc(w.order, func(p Pass) bool { return w.trusted[p.key] != p.number })
	}
	if w.trusted == nil {
		w.trusted = make(map[protocol.Key]uint64)
	}
	w.trusted[key], w.order = p.number, append(w.order, p)
	return p
}

func (w *Wave) forgetLocked(p Pass) {
	if w.trusted[p.key] == p.number {
		delete(w.trusted, p.key)
	}
}

// vouchLocked forgets all reads up to the one with that number.
func (w *Wave) vouchLocked(number uint64) {
	n := 0
	for ; n < len(w.order) && w.order[n].number <= number; n++ {
		w.forgetLocked(w.order[n])
	}
	if n == len(w.order) {
		w.order = w.order[:0] // the usual case keeps its array
	} else {
		w.order = w.order[n:]
	}
}
