package admission

import (
	"math"
	"time"
)

const (
	// baselineMemory is roughly how many answers a baseline remembers.
	baselineMemory = 64
	// A baseline takes its first guessedSamples from any answer, less the slowdown
	// of the moment, and its first youngSamples from any within the capacity. Later
	// ones cannot raise it unless they come from the floor: a standing queue would
	// come to pass for the norm, and another be stacked on it.
	guessedSamples = 3
	youngSamples   = 16
	// doubt is how many deviations of the noise are taken off a slowdown.
	doubt = 0.5
)

// An estimate is what the latency of creations says of the upstream. Each is set
// against its kind's baseline, which is the latency while nothing queues. By
// Little's law, n at once that are slowed down s times finish no more than n/s at
// once would: that is the upstream's capacity, be it a pool or a number of cores.
type estimate struct {
	era       uint32   // baselines of earlier eras measured another load
	strangers baseline // stands in for that of a kind's first creation

	slowdown average // latency over baseline
	noise    average // the same within the capacity, where it comes from the jobs alone
	among    average // how many were pending at once
	work     float64 // seconds of it that were pending at once, less the slowdown

	quickest, latest time.Duration
}

// A baseline is a kind's latency in seconds.
type baseline struct {
	average
	era uint32
}

// disprovedBy reports whether a latency is too far below the baseline to be chance.
// The first creations after a restart are often slow, while caches are cold.
func (b *baseline) disprovedBy(seconds float64) bool {
	return b.samples >= youngSamples/2 && b.log-math.Log(seconds) > max(3*math.Sqrt(b.variance), math.Log(headroom))
}

// add takes in a permit's latency, and returns how far that was above its baseline.
// The averages remember about as many answers as memory says.
func (e *estimate) add(p *Permit, latency time.Duration, floor, memory float64) time.Duration {
	if e.quickest == 0 || latency < e.quickest {
		e.quickest = latency
	}
	own := &p.kind.baseline
	if own.era != e.era {
		*own = baseline{era: e.era}
	}
	base := own
	if p.kind.samples == 0 {
		base = &e.strangers
	}

	seconds, among, ratio := latency.Seconds(), float64(p.among), 1.0
	atFloor := among <= floor
	within := atFloor || among <= e.among.mean()/max(e.slowdown.mean(), 1)
	if base.samples > 0 {
		ratio = seconds / base.mean()
		if within {
			e.noise.add(ratio, baselineMemory)
		}
	}
	if atFloor {
		e.slowdown.add(1, memory) // by definition
	} else {
		e.slowdown.add(ratio, memory)
	}
	slowdown := e.slowdown.mean()
	e.among.add(among, memory)
	e.work += (e.beyondNetwork(p.among, p.work)/max(slowdown, 1) - e.work) / memory

	learn := func(b *baseline) {
		switch {
		case b.disprovedBy(seconds):
			b.log, b.samples = (b.log+math.Log(seconds))/2, youngSamples/2
		case atFloor || slowdown < 1 || within && b.samples < youngSamples:
			b.add(seconds, baselineMemory)
		case b.samples < guessedSamples:
			b.add(seconds/slowdown, baselineMemory)
		}
	}
	if learn(own); base != own {
		learn(base)
	}
	return latency - time.Duration(float64(latency)/ratio)
}

// certainSlowdown is the part of the slowdown that unequal jobs do not explain.
func (e *estimate) certainSlowdown() float64 {
	return e.slowdown.mean() / math.Exp(doubt*math.Sqrt(e.noise.variance))
}

// beyondNetwork returns the seconds of n jobs' work that the quickest job did not
// need too. The rest may be distance, which costs the upstream nothing.
func (e *estimate) beyondNetwork(n int, work time.Duration) float64 {
	return max(work-time.Duration(n)*e.quickest, 0).Seconds()
}

// An average is a geometric mean in which older samples fade. One sample that is
// a hundred times the others does not sway it. The zero value is 1.
type average struct {
	log, variance float64 // of the samples' logarithms
	samples       float64
}

func (a *average) add(x, memory float64) {
	a.samples = min(a.samples+1, memory)
	log := math.Log(x)
	before := log - a.log
	a.log += before / a.samples
	a.variance += (before*(log-a.log) - a.variance) / a.samples
}

func (a *average) mean() float64 { return math.Exp(a.log) }
