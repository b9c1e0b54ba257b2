package middleware

import (
	"context"
	"sync"
	"sync/atomic"
)

type exchangeKey struct{}

// PermitFrom returns the permit under which a request runs, given its context.
func PermitFrom(ctx context.Context) (Permit, bool) {
	x, ok := ctx.Value(exchangeKey{}).(*exchange)
	if !ok {
		return Permit{}, false
	}
	return x.snapshot(), true
}

// An exchangeContext is what the next handler runs in. It is context.WithCancel
// put off until somebody waits on it: hooking a context into its parent takes
// more allocations than all the rest of the gate.
type exchangeContext struct {
	context.Context
	x *exchange

	once  sync.Once
	made  atomic.Bool
	child context.Context
	stop  context.CancelFunc
}

func (c *exchangeContext) Done() <-chan struct{} {
	c.make()
	return c.child.Done()
}

func (c *exchangeContext) Err() error { return c.current().Err() }

func (c *exchangeContext) Value(key any) any {
	switch key.(type) {
	case exchangeKey, reporterKey:
		return c.x
	}
	return c.current().Value(key)
}

func (c *exchangeContext) current() context.Context {
	if c.made.Load() {
		return c.child
	}
	return c.Context
}

func (c *exchangeContext) make() {
	c.once.Do(func() {
		c.child, c.stop = context.WithCancel(c.Context)
		c.made.Store(true)
	})
}

func (c *exchangeContext) cancel() {
	c.make()
	c.stop()
}

// close ends the context unless its parent is about to.
func (c *exchangeContext) close() {
	if c.made.Load() || c.x.detached() {
		c.cancel()
	}
}
