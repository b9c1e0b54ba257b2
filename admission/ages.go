package admission

import "time"

const (
	// ageMemory is for how long a refused job's age is kept at least: the longest
	// Retry-After, and as much again for the client's own backoff.
	ageMemory = 2 * maxSpread * time.Second
	// maxAges bounds each generation of ages.
	maxAges = 1 << 17
)

// ages remembers since when refused jobs have waited. It keeps two generations,
// and forgets the older all at once.
type ages struct {
	young, old map[uint64]time.Time
	born       time.Time // of young
}

func (a *ages) keep(job uint64, since, now time.Time) {
	since = a.earliest(job, since, now)
	if a.young == nil {
		a.young = make(map[uint64]time.Time)
	}
	if job != 0 && len(a.young) < maxAges {
		a.young[job] = since
	}
}

// earliest returns the earliest of since, now and what is remembered of the job.
func (a *ages) earliest(job uint64, since, now time.Time) time.Time {
	switch age := now.Sub(a.born); {
	case age >= 2*ageMemory:
		*a = ages{born: now}
	case age >= ageMemory:
		*a = ages{old: a.young, born: a.born.Add(ageMemory)}
	}
	for _, t := range [...]time.Time{since, a.young[job], a.old[job]} {
		if !t.IsZero() && t.Before(now) {
			now = t
		}
	}
	return now
}

func (a *ages) forget(job uint64) {
	delete(a.young, job)
	delete(a.old, job)
}
