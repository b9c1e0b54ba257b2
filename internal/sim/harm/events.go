package harm

import (
	"errors"
	"net/http"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// An event befalls a world, and returns once the upstream is back.
type event func(*world)

// outage marks an event during which nobody can be served.
func outage(e event) event {
	return func(w *world) {
		defer func(start time.Time) { w.outage += time.Since(start) }(time.Now())
		e(w)
	}
}

// blip takes the network away.
func blip(length time.Duration) event {
	return outage(func(w *world) {
		w.dropped = true
		w.server.Disconnect()
		w.sleep(length)
		w.err = errors.Join(w.err, w.server.Reconnect())
	})
}

// waves is no fault: every shape is written to at once, again and again.
func waves(w *world) {
	for _, calm := range []time.Duration{time.Second, time.Second, 5 * time.Second, 25 * time.Second, time.Second / 2} {
		w.electric().Write(w.written...)
		w.sleep(calm)
	}
}

// cut drops some of the upstream's connections.
func cut(n int) event {
	return func(w *world) {
		w.dropped = true
		w.server.CutConnections(n)
	}
}

// restart stops Electric, and starts it with its disk, which has lost the shapes of every
// group that is not spared. It drops those with subqueries itself, once it has started.
func restart(length time.Duration) event {
	return outage(func(w *world) {
		if w.balancer != nil {
			w.electric().Stop()
		} else {
			w.server.Close()
		}
		w.sleep(length)
		w.lose(func(s sim.Shape) bool { return !s.Subquery() })
		if w.balancer != nil {
			w.electric().Start(sim.StorageKept)
		} else {
			w.err = errors.Join(w.err, w.server.Start(sim.StorageKept))
		}
	})
}

// lose drops the shapes of every group that is not spared, as a migration does.
func lose(w *world) { w.lose(func(sim.Shape) bool { return true }) }

func (w *world) lose(among func(sim.Shape) bool) {
	w.lost, w.dropped = true, true
	lost := make(map[sim.Shape]bool)
	for _, g := range w.Groups {
		for _, shape := range g.Shapes {
			lost[shape] = (g.Fate == Recovering || g.Fate == Abandoned) && among(shape)
		}
	}
	w.electric().Lose(func(s sim.Shape) bool { return lost[s] })
}

// bounce closes every connection a moment after a wave of polls, and loses shapes
// while the port stays open.
func bounce(after time.Duration) event {
	return func(w *world) {
		w.electric().Write(w.written...)
		w.sleep(after)
		w.server.Bounce(func() { lose(w) })
	}
}

// replace has the balancer send new requests to an instance that lacks some shapes.
// The old one stays up, and answers its polls at the next write.
func replace(w *world) {
	w.instances = append(w.instances, w.electric().Replica())
	lose(w)
	w.balancer.Switch(w.electric())
}

// unroute has the balancer answer everything with status while Electric restarts.
func unroute(status int, length time.Duration) event {
	return func(w *world) {
		w.balancer.Fail(status)
		restart(length)(w)
		w.balancer.Fail(0)
	}
}

// blink has the balancer lose its route just as a wave of polls comes, and find it
// again before anybody has heard of that.
func blink(w *world) {
	w.balancer.Fail(http.StatusNotFound)
	w.electric().Write(w.written...)
	w.sleep(w.RoundTrip*5/4 + time.Millisecond)
	w.balancer.Fail(0)
}

// overlap gives new connections to an empty second instance. The first stays up.
func overlap(w *world) {
	w.instances = append(w.instances, w.electric().Sibling())
	w.server.Redirect(w.electric())
}

// succeed is Electric's rolling deploy on shared storage: the successor is read-only
// until the first instance has been gone for a while.
func succeed(takeover time.Duration, slow bool) event {
	return outage(func(w *world) {
		old := w.electric()
		w.instances, w.dropped = append(w.instances, old.Successor(takeover)), true
		w.balancer.Switch(w.electric())
		if slow {
			old.Terminate()
		} else {
			old.Stop()
		}
		w.sleep(takeover)
	})
}

func readOnly(w *world) { w.electric().SetHealth(sim.Waiting) }
