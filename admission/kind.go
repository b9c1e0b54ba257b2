package admission

import "time"

const (
	// assumedCost stands in for a kind that has not been measured. It is low, so
	// that every kind is tried early.
	assumedCost = 100 * time.Millisecond
	// maxTrials is how many times as much it may seem to cost while it is being tried.
	maxTrials = 8
	// costMemory is roughly how many creations a kind's cost remembers.
	costMemory = 8
	// stallFactor is after how many times its cost a silent kind has stalled.
	stallFactor = 4
	// strikeMemory is for how long a kind's failures count against it.
	strikeMemory = time.Minute
	// maxHalvings leaves a failing kind an eighth of the floor.
	maxHalvings = 3
)

// KindStats is the state of one kind at one instant.
type KindStats struct {
	Kind
	// Waiting counts the jobs that are queued, and Clients those who wait for a
	// job that is queued or running, once for each job.
	Waiting, Clients int
	// Running counts the permits whose work has not been answered.
	Running int
	// Failures counts the creations that failed since the last that succeeded.
	Failures int
	// Cost is how long a creation takes, or zero if none has been measured.
	Cost time.Duration
	// Oldest is since when the oldest queued job has waited, or zero.
	Oldest time.Time
}

// A kind is what a bucket has learned of a [Kind], and its part of the queue.
type kind struct {
	Kind
	table   *table
	lanes   [ranks]*lane
	claims  int
	running list[*Permit] // unanswered, oldest first

	cost     time.Duration // what the order goes by
	mean     time.Duration // of recent creations
	samples  int
	baseline baseline
	answered time.Time // the last success

	failures int
	strikes  int       // rounds of failures since the last success
	struck   time.Time // the last of them
	stalled  bool
	share    int // of permits that may be running
}

// measure takes in a creation that needed d.
func (k *kind) measure(d time.Duration) {
	k.samples = min(k.samples+1, costMemory)
	k.mean += (d - k.mean) / time.Duration(k.samples)
}

func (k *kind) succeeded(now time.Time) {
	k.answered = now
	k.pardon()
}

// failed takes in the failure of work that began at the given time. Failures
// that were under way together are one strike.
func (k *kind) failed(began, now time.Time) {
	k.failures++
	if k.strikes == 0 || !began.Before(k.struck) {
		k.strikes++
		k.struck = now
	}
}

func (k *kind) pardon() { k.failures, k.strikes = 0, 0 }

// expire forgets failures that are long past.
func (k *kind) expire(now time.Time) {
	if k.strikes > 0 && now.Sub(k.struck) > strikeMemory {
		k.pardon()
	}
}

// silence returns for how long the kind has had work under way and no success.
func (k *kind) silence(now time.Time) (longest time.Duration) {
	for l := k.running.first; l != nil; l = l.next {
		longest = max(longest, l.value.silenceLocked(now))
		if l.value.lender == nil { // those after it are younger
			break
		}
	}
	return min(longest, now.Sub(k.answered))
}

// assess brings cost and share up to date. A kind that has gone silent with work
// under way costs at least as much as the silence has lasted. Each strike halves
// its share, starting from the floor, and so does a stall. It divides half of the
// floor with the other kinds that are troubled so.
func (k *kind) assess(now time.Time, s Settings, troubled int) {
	silence := k.silence(now)
	switch {
	case k.baseline.samples > 0: // unlike the mean, it leaves out the upstream's queue
		k.cost = time.Duration(k.baseline.mean() * float64(time.Second))
	case k.samples > 0:
		k.cost = k.mean
	default:
		// Each trial makes the next less urgent, so that trials spread over the kinds.
		k.cost = assumedCost * time.Duration(min(1+k.running.len, maxTrials))
	}
	k.cost = max(k.cost, silence, time.Millisecond)

	k.expire(now)
	k.share = unlimited
	if k.Table == "" {
		return
	}
	halvings := k.strikes
	if k.stalled = silence > max(s.Target, stallFactor*k.mean); k.stalled {
		halvings++
	}
	if halvings > 0 {
		k.share = max(min(s.Floor>>min(halvings, maxHalvings), s.Floor/2/max(troubled, 1)), 1)
	}
}

// A load is work under way.
type load struct {
	work     time.Duration // that it is expected to take
	troubled int           // kinds that have stalled or are failing
	stalled  int           // permits that those hold
}

func (k *kind) load(s Settings) load {
	switch n := k.running.len; {
	case n > 1 && k.stalled, n > 0 && k.strikes > 0 && k.Table != "": // one slow job says nothing of its kind
		return load{troubled: 1, stalled: n}
	case n > 1 && k.samples == 0 && k.Table != "":
		return load{work: s.Target * time.Duration(n)} // the worst, until it is known
	default:
		return load{work: k.mean * time.Duration(n)}
	}
}

// open reports whether the kind may have another permit.
func (k *kind) open() bool { return k.running.len < k.share && !k.table.full() }

func (k *kind) stats() KindStats {
	s := KindStats{Kind: k.Kind, Clients: k.claims, Running: k.running.len, Failures: k.failures, Cost: k.mean}
	for _, l := range k.lanes {
		if l == nil {
			continue
		}
		s.Waiting += l.byAge.Len()
		if since := l.byAge.first().since; s.Oldest.IsZero() || since.Before(s.Oldest) {
			s.Oldest = since
		}
	}
	return s
}
