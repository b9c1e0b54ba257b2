package proxy

import (
	"context"
	"sync"
	"time"
)

// lookoutDelay is how long a request may go on after its context has ended.
const lookoutDelay = 50 * time.Millisecond

// A lookout interrupts a request whose context ends. Hooking into a context takes
// a dozen allocations, so it does that only for a request that lasts. It serves
// one request at a time.
type lookout struct {
	interrupt func()
	timer     *time.Timer

	mu     sync.Mutex
	ctx    context.Context // nil between requests
	unhook func() bool
}

func (l *lookout) start(ctx context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ctx = ctx
	if l.timer == nil {
		l.timer = time.AfterFunc(lookoutDelay, l.hook)
		return
	}
	l.timer.Reset(lookoutDelay)
}

func (l *lookout) hook() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx != nil && l.unhook == nil {
		l.unhook = context.AfterFunc(l.ctx, l.interrupt)
	}
}

// stop reports whether the request was left alone.
func (l *lookout) stop() (intact bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.timer.Stop()
	intact = l.unhook == nil || l.unhook()
	l.ctx, l.unhook = nil, nil
	return intact
}
