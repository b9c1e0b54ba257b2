package admission

import "time"

const (
	// shrinkFactor is what one round of late answers leaves of the window.
	shrinkFactor = 0.7
	// spareDivisor keeps a tenth of the limit out of the window. The upstream
	// may have the same limit, and count reads against it that we do not.
	spareDivisor = 10
	// baselineTargets is for how many targets the quickest latency is trusted.
	baselineTargets = 5
	// shallowDivisor is the part of the target that a shallow queue may take.
	shallowDivisor = 16
	// backlogTargets is after how many targets of waiting a queue is a backlog.
	backlogTargets = 5
)

// A window is the adaptive limit. Like TCP's, it grows by one for each timely
// answer, which doubles it every round trip, and shrinks by a factor once for
// each round of late ones. Timely means within the target of the quickest recent
// answer: the difference is time spent in the upstream's queue.
//
// That queue takes no turns, so every second of it is a second that one greedy
// client can impose on the next. The window therefore stops growing as soon as a
// queue shows at all, and goes on to the target only in a backlog: there, waiters
// are sent away for a second or more, and the queue keeps the upstream busy until
// they are back.
type window struct {
	floor, ceiling float64
	target         time.Duration

	size       float64
	round      uint32    // permits of earlier rounds tested a size that is gone
	pressed    time.Time // when it last kept somebody waiting
	quickest   time.Duration
	quickestAt time.Time     // zero until there is an answer
	least      time.Duration // like quickest, but it never rises
	congested  bool          // the last answer came more than the target after that
}

func (w *window) bound(s Settings) {
	w.floor = float64(s.Floor)
	w.ceiling = float64(max(s.Floor, s.Limit-s.Limit/spareDivisor))
	w.target = s.Target
	w.size = min(max(w.size, w.floor), w.ceiling)
}

func (w *window) limit() int { return int(w.size) }

// press notes that the window is the bottleneck.
func (w *window) press(now time.Time) { w.pressed = now }

// relax returns the window to its floor if it has not been the bottleneck for a
// while: what it learned under one load is no promise for the next.
func (w *window) relax(now time.Time) {
	if w.size > w.floor && now.Sub(w.pressed) > w.target {
		w.reset()
	}
}

func (w *window) reset() {
	w.size = w.floor
	w.round++
	w.quickestAt, w.congested = time.Time{}, false
}

// observe takes in a creation's latency. Refusing says that there are clients who
// have been sent away.
func (w *window) observe(p *Permit, now time.Time, refusing bool) {
	latency, first := now.Sub(p.granted), w.quickestAt.IsZero()
	w.congested = !first && latency-w.least > w.target
	if p.round != w.round {
		return
	}
	// Only work done at the floor may raise the baseline. Otherwise a standing
	// queue would come to pass for the norm, and another be stacked on it.
	outdated := float64(p.among) <= w.floor && now.Sub(w.quickestAt) > baselineTargets*w.target
	if first || latency <= w.quickest || outdated {
		w.quickest, w.quickestAt = latency, now
	}
	if first || latency < w.least {
		w.least = latency
	}

	queued := latency - w.quickest
	backlog := refusing || p.waited > backlogTargets*w.target
	switch {
	case queued > w.target:
		w.shrink(p)
	case w.pressed.Before(p.granted): // it is not the bottleneck
	case backlog || queued <= max(w.target/shallowDivisor, w.quickest/2):
		w.size = min(w.size+w.step(latency), w.ceiling)
	}
}

// step is the growth for one timely answer. An overshoot goes unnoticed for a
// whole round trip, so the longer that takes, the smaller the step must be.
func (w *window) step(latency time.Duration) float64 {
	x := min(1, 2*w.target.Seconds()/latency.Seconds())
	return x * x * x
}

func (w *window) shrink(p *Permit) {
	if p.round == w.round {
		w.size = max(w.size*shrinkFactor, w.floor)
		w.round++
	}
}
