package admission

import (
	"sync/atomic"
	"time"
)

// A Signal tells an adaptive bucket what an answer says of the load behind it.
type Signal uint8

const (
	// Neutral says nothing: the work was not of the expensive kind.
	Neutral Signal = iota
	// Created says that expensive work was done, so its latency counts.
	Created
	// Overloaded says that the work failed, as it does under too much load.
	Overloaded
)

// A Permit is one unit of a bucket's limit. It is safe for concurrent use.
type Permit struct {
	bucket   *Bucket
	sample   *sample // nil if the permit was easy to grant
	released atomic.Bool
}

// A sample is what the bucket noted when it granted a permit. The bucket's lock
// guards it.
type sample struct {
	granted time.Time
	waited  time.Duration // in the queue
	among   int           // how many shared the service with it
	round   uint32        // the window's round
	pending bool          // it counts against the window
	taken   bool          // the meter is done with it
}

func (p *Permit) pendingLocked() bool { return p.sample != nil && p.sample.pending }

// Answered takes the permit out of the window, while it still counts against
// the limit: a slow download then blocks no creation. Only the first call on an
// adaptive bucket's permit has an effect.
func (p *Permit) Answered(s Signal) {
	b := p.bucket
	b.mu.Lock()
	defer b.mu.Unlock()
	if !p.pendingLocked() {
		return
	}
	now := time.Now()
	b.relaxLocked(now)
	b.meter.add(p.sample, now)
	switch s {
	case Created:
		b.window.observe(p.sample, now, b.diary.expects(now))
	case Overloaded:
		b.window.shrink(p.sample)
	}
	p.sample.pending, p.sample.taken = false, true
	b.pending--
	b.dispatchLocked()
}

// Rebuffed shrinks the window as [Overloaded] does, but leaves the permit in it,
// for a holder that was turned away upstream and will try again.
func (p *Permit) Rebuffed() {
	b := p.bucket
	b.mu.Lock()
	defer b.mu.Unlock()
	if p.pendingLocked() {
		b.window.shrink(p.sample)
	}
}

// Release returns the permit to its bucket. Further calls do nothing.
func (p *Permit) Release() {
	b := p.bucket
	if p.released.Swap(true) || p.sample == nil && b.shift(+1) {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	p.releaseLocked()
}

func (p *Permit) releaseLocked() {
	b := p.bucket
	switch s := p.sample; {
	case p.pendingLocked():
		s.pending = false
		b.pending-- // never answered, so it measured nothing
	case s != nil && !s.taken:
		b.meter.add(s, time.Now())
	}
	b.slack.Add(1)
	b.dispatchLocked()
}
