package harm

import (
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// The events in this file close no connection to the upstream.

// strike has a mishap hit one request for the shape.
func strike(shape sim.Shape, m sim.Mishap) event {
	return func(w *world) {
		victims := w.struck[shape]
		if m != sim.LostPoll { // which a client survives
			victims++
		}
		w.struck[shape] = victims
		w.electric().Strike(shape, m)
	}
}

// slowReads makes every read of a table take that long from now on.
func slowReads(table string, d time.Duration) event {
	return func(w *world) { w.electric().SlowReads(table, d) }
}

// revoke has the authorizer refuse a user from now on.
func revoke(user string) event {
	return func(w *world) {
		if _, done := w.revoked[user]; !done {
			w.revoked[user] = time.Now()
		}
		w.authorizer.Revoke(user)
	}
}

// dropNotNull changes a table's schema, and none of its handles.
func dropNotNull(table string) event {
	return func(w *world) { w.electric().Database().DropNotNull(table) }
}

// freeze stops the instance's process, while the database is written to.
func freeze(length time.Duration) event {
	return outage(func(w *world) {
		w.frozen = max(w.frozen, length)
		w.electric().Suspend()
		w.write(length)
		w.electric().Resume()
	})
}

// pauseProxy has the proxy admit nothing, while the database is written to. With no
// proxy it is the instance that stands still.
func pauseProxy(length time.Duration) event {
	return func(w *world) {
		if w.Operator == nil {
			freeze(length)(w)
			return
		}
		outage(func(w *world) {
			w.Operator.Pause()
			w.write(length)
			w.Operator.Resume()
		})(w)
	}
}

// restartProxy replaces the proxy's process. With no proxy the network drops instead.
func restartProxy(graceful bool, gap time.Duration) event {
	return func(w *world) {
		if w.Operator == nil {
			blip(gap)(w)
			return
		}
		start := time.Now()
		w.dropped = true
		outage(func(w *world) {
			w.Operator.Stop(graceful)
			w.sleep(gap)
			w.Operator.Start()
		})(w)
		w.restarts, w.restarting = w.restarts+1, w.restarting+time.Since(start)
	}
}
