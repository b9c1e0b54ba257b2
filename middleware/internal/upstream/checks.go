package upstream

import (
	"container/list"
	"sync"

	"github.com/gatekeeper/gatekeeper/admission"
)

const (
	// maxScouts bounds the scouts of a family.
	maxScouts = 8
	// A kind, and a family, sends no more scouts after so many losses in a row.
	kindLosses, familyLosses = 3, 32
)

// A Lane is how a check may go.
type Lane uint8

const (
	// Paced checks queue like the creations that they may be.
	Paced Lane = iota
	// Scout is the first check of a kind. It counts as a creation too, but waits
	// behind none, since all the kind's others may follow its answer.
	Scout
	// Free checks go as reads, on the evidence of those before.
	Free
)

// Checks decides which requests for doubted resources may pass the creations.
//
// Upstreams lose and break resources by kind, so each kind has its own window. A
// kind's first check also counts in the window of its family, which is all kinds
// with a subquery or all without: thousands of kinds then open as fast as one.
//
// A kind is kept only while it has checks, so the limits on waiters and permits
// bound their number. The zero value is ready to use, and safe for concurrent use.
type Checks struct {
	mu       sync.Mutex
	kinds    map[admission.Kind]*kind
	families [2]family
	out      int
}

type family struct {
	window
	scouts  int
	waiting list.List // of *kind: those that wait to send a first check
}

type kind struct {
	window
	name    admission.Kind
	family  *family
	waiting list.List // of *Check
	place   *list.Element
}

// A Check is one request's part in that.
type Check struct {
	checks *Checks
	kind   *kind // nil once it is over
	wake   func()
	place  *list.Element // while it waits
	lane   Lane

	inKind, inFamily slot
}

// Join adds a check, which is [Paced] until wake has been called. Wake must not
// block, nor call the check. The caller must call [Check.End].
func (cs *Checks) Join(name admission.Kind, wake func()) *Check {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	k := cs.kinds[name]
	if k == nil {
		k = &kind{name: name, family: &cs.families[0]}
		if name.Subquery {
			k.family = &cs.families[1]
		}
		if cs.kinds == nil {
			cs.kinds = make(map[admission.Kind]*kind)
		}
		cs.kinds[name] = k
	}
	c := &Check{checks: cs, kind: k, wake: wake}
	c.place = k.waiting.PushBack(c)
	cs.dispatchLocked(k)
	return c
}

// Out counts the checks that are under way.
func (cs *Checks) Out() int {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return cs.out
}

// Lane returns the check's lane.
func (c *Check) Lane() Lane {
	c.checks.mu.Lock()
	defer c.checks.mu.Unlock()
	return c.lane
}

// Start says that the check has a permit, and goes now.
func (c *Check) Start() {
	c.checks.mu.Lock()
	defer c.checks.mu.Unlock()
	if c.place != nil {
		c.startLocked()
		c.checks.dispatchLocked(c.kind)
	}
}

// End reports the check's result. Only the first call counts.
func (c *Check) End(r Result) {
	cs := c.checks
	cs.mu.Lock()
	defer cs.mu.Unlock()
	k := c.kind
	if k == nil {
		return
	}
	c.kind = nil
	if c.place != nil {
		k.waiting.Remove(c.place)
	} else {
		cs.out--
		k.free(&c.inKind, r, k.waiting.Len() > 0)
	}
	if f := k.family; c.inFamily.window != nil {
		f.free(&c.inFamily, r, f.waiting.Len() > 0)
		if c.lane == Scout {
			f.scouts--
		}
	}
	cs.dispatchLocked(k)
	if k.out+k.waiting.Len() == 0 {
		delete(cs.kinds, k.name)
	}
	if len(cs.kinds) == 0 {
		cs.families = [2]family{}
	}
}

// reset drops all evidence.
func (cs *Checks) reset() {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for i := range cs.families {
		cs.families[i].matches, cs.families[i].losses = 0, 0
	}
	for _, k := range cs.kinds {
		k.matches, k.losses = 0, 0
		cs.dispatchLocked(k)
	}
}

// dispatchLocked starts the checks that may go, after a change to k.
func (cs *Checks) dispatchLocked(k *kind) {
	for k.waiting.Len() > 0 && k.open() {
		k.promote(Free)
	}
	f := k.family
	if k.place == nil && k.waiting.Len() > 0 && k.out == 0 && k.losses < kindLosses {
		k.place = f.waiting.PushBack(k)
	} else if k.waiting.Len() == 0 {
		k.leaveFamily()
	}

	for f.waiting.Len() > 0 {
		switch next := f.waiting.Front().Value.(*kind); {
		case f.open() && next.losses == 0:
			next.promote(Free)
		case f.scouts < maxScouts && f.losses < familyLosses:
			f.scouts++
			next.promote(Scout)
		default:
			return
		}
	}
}

func (k *kind) promote(lane Lane) {
	c := k.waiting.Front().Value.(*Check)
	c.lane = lane
	c.startLocked()
	c.wake()
}

func (k *kind) leaveFamily() {
	if k.place != nil {
		k.family.waiting.Remove(k.place)
		k.place = nil
	}
}

func (c *Check) startLocked() {
	k := c.kind
	if k.out == 0 && k.matches == 0 {
		k.family.take(&c.inFamily)
	}
	k.leaveFamily()
	k.waiting.Remove(c.place)
	k.take(&c.inKind)
	c.place = nil
	c.checks.out++
}
