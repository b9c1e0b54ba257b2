package middleware

import (
	"context"
	"sync"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// maxLookups bounds the calls of the host's Exists that run at once.
const maxLookups = 256

// lookups shares and bounds the calls of the host's Exists. A call runs on the
// goroutine of the request that makes it, so one that nobody joins is nearly free.
type lookups struct {
	slots *admission.Bucket

	mu        sync.Mutex
	running   map[protocol.Key]*lookup
	followers int
}

type lookup struct {
	done   chan struct{} // made by the first follower
	exists bool
	valid  bool // the call ran to its end, for a client that was still there
	stale  bool // a creation finished meanwhile, so "absent" may be out of date
}

func lookupSettings(l admission.Limits) admission.Settings {
	return admission.Settings{Limit: maxLookups, MaxWaiters: l.MaxWaiters}
}

// lookUp asks the host whether the resource exists.
func (v *visit) lookUp() (bool, error) {
	l, done, err := v.gate.lookups.join(v.shape.Key, v.gate.Limits().MaxWaiters)
	switch {
	case err != nil:
		return false, err
	case done == nil:
		err = v.leadLookup(l)
	default:
		err = v.followLookup(done)
	}
	if err == nil && (!l.valid || l.stale && !l.exists) {
		err = errAgain
	}
	return err == nil && l.exists, err
}

func (v *visit) leadLookup(l *lookup) error {
	defer v.gate.lookups.finish(v.shape.Key, l)
	slot, _, err := v.acquire(v.gate.lookups.slots)
	if err != nil {
		return err
	}
	defer slot.Release()
	exists, err := v.gate.opts.Exists(v.r)
	l.exists, l.valid = exists && err == nil, v.r.Context().Err() == nil
	return nil
}

// followLookup waits for another request's call. That is the request's own work
// being done, so it does not count against MaxWait.
func (v *visit) followLookup(done <-chan struct{}) error {
	defer v.gate.lookups.unfollow()
	select {
	case <-done:
		return nil
	case <-v.r.Context().Done():
		return context.Cause(v.r.Context())
	case <-v.gate.draining.Done():
		return refusal(Draining)
	case <-time.After(v.gate.opts.ResponseTimeout):
		return refusal(Timeout)
	}
}

// join returns the lookup for key, with a channel to wait on unless the caller
// is to make the call.
func (ls *lookups) join(key protocol.Key, maxFollowers int) (*lookup, <-chan struct{}, error) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.running[key]
	if l == nil {
		if ls.running == nil {
			ls.running = make(map[protocol.Key]*lookup)
		}
		l = new(lookup)
		ls.running[key] = l
		return l, nil, nil
	}
	if ls.followers >= maxFollowers {
		return nil, nil, refusal(Full)
	}
	ls.followers++
	if l.done == nil {
		l.done = make(chan struct{})
	}
	return l, l.done, nil
}

func (ls *lookups) finish(key protocol.Key, l *lookup) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	delete(ls.running, key)
	if l.done != nil {
		close(l.done)
	}
}

func (ls *lookups) unfollow() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.followers--
}

// outdate notes that the resource has just been created.
func (ls *lookups) outdate(key protocol.Key) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l := ls.running[key]; l != nil {
		l.stale = true
	}
}

func (ls *lookups) waiting() int {
	queued := ls.slots.Stats().Waiters
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return queued + ls.followers
}
