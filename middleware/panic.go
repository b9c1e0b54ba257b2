package middleware

import (
	"fmt"
	"runtime/debug"
	"time"
)

// panicLogEvery keeps a handler that always panics from flooding the log.
const panicLogEvery = 10 * time.Second

// logPanic is deferred where the gate calls a host's handler on a goroutine of its own,
// on which no server would catch a panic.
func (g *Gate) logPanic() {
	cause := recover()
	if cause == nil {
		return
	}
	now, last := time.Now(), g.lastPanic.Load()
	if (last == nil || now.Sub(*last) >= panicLogEvery) && g.lastPanic.CompareAndSwap(last, &now) {
		g.opts.Logger.Error("a handler panicked on a request of the gate's own", "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
	}
}
