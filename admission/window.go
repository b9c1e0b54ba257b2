package admission

import "time"

const (
	// shrinkFactor is what one round of failures leaves of the window.
	shrinkFactor = 0.7
	// spareDivisor keeps a tenth of the limit out of the window. The upstream
	// may have the same limit, and count reads against it that we do not.
	spareDivisor = 10
	// unsaturated is the slowdown under which more at once still finishes more.
	unsaturated = 1.15
	// headroom is the window over the upstream's capacity, once that is known. The
	// excess keeps the upstream busy, and shows when the capacity rises.
	headroom = 1.3
	// maxStretch is how many times its floor the window may reach in one round, for distance.
	maxStretch = 4
)

// A window is the adaptive limit. While answers come as quickly as they did at the
// floor it grows by up to one for each, which doubles it every round trip. Once they slow
// down, more at once finishes no more, and it settles a little above the capacity
// that the slowdown implies. Failures shrink it by a factor, once for each round.
//
// The upstream's own queue keeps no order, so the window keeps that queue short.
// The exception is a backlog that has been sent away: then the queue may grow to
// the target, to keep the upstream busy until they are back.
type window struct {
	floor, ceiling float64
	target         time.Duration

	size     float64
	round    uint32    // permits of earlier rounds tested a size that is gone
	pressed  time.Time // when it last kept somebody waiting
	upstream estimate
}

func (w *window) bound(s Settings) {
	w.floor = float64(s.Floor)
	w.ceiling = float64(max(s.Floor, s.Limit-s.Limit/spareDivisor))
	w.target = s.Target
	w.resize(w.size)
}

func (w *window) resize(size float64) { w.size = min(max(size, w.floor), w.ceiling) }

func (w *window) limit() int { return int(w.size) }

// limitFor returns the limit while n permits are pending that are expected to take
// the given work in all. A window that grew on cheap jobs is no promise for dear
// ones, so past the floor the work too may only double what was seen to pass.
func (w *window) limitFor(n int, work time.Duration) int {
	if w.upstream.beyondNetwork(n, work) > 2*w.upstream.work+w.floor*w.target.Seconds() {
		return int(w.floor)
	}
	return w.limit()
}

// congested reports whether the last answer came more than the target after the quickest.
func (w *window) congested() bool {
	u := &w.upstream
	return u.quickest > 0 && u.latest-u.quickest > w.target
}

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
	w.upstream = estimate{era: w.upstream.era + 1}
}

// observe takes in a creation. Absent says that those who want more have all been
// sent away.
func (w *window) observe(p *Permit, now time.Time, absent bool) {
	latency := max(p.latencyLocked(now), time.Microsecond)
	u := &w.upstream
	if u.latest = latency; p.round != w.round {
		return
	}
	queued := u.add(p, latency, w.floor, max(w.size/2, w.floor))

	goal := w.ceiling
	if slowdown := u.certainSlowdown(); slowdown >= unsaturated && (!absent || queued > w.target) {
		goal = u.among.mean() / slowdown * min(headroom, 1+w.target.Seconds()/latency.Seconds())
	}
	step := w.step(latency)
	// The floor is meant for the upstream, and part of the window is only on its way there.
	stretch := min(latency.Seconds()/max(latency-p.travel, time.Microsecond).Seconds(), maxStretch)
	if goal = max(goal, w.floor*stretch); w.size < w.floor*stretch {
		step = max(step, stretch-1)
	}
	switch {
	case goal < w.size:
		// Where costs vary, a window that admits nobody would hear only from the
		// slowest jobs, and shrink further on their word.
		w.resize(max(goal, w.size-1/(1+4*u.noise.variance)))
	case !w.pressed.Before(p.granted):
		w.resize(min(goal, w.size+step))
	}
}

// step is the growth for one timely answer. An overshoot goes unnoticed for a
// whole round trip, so where that is long the step must be small. Where it is
// short, half a step costs little time and halves the overshoot.
func (w *window) step(latency time.Duration) float64 {
	targets := latency.Seconds() / w.target.Seconds()
	if targets > 2 {
		x := 2 / targets
		return x * x * x
	}
	return min(max(4*targets, 0.5), 1)
}

func (w *window) shrink(p *Permit) {
	if p.round == w.round {
		w.resize(w.size * shrinkFactor)
		w.round++
	}
}
