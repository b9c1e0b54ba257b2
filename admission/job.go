package admission

import "time"

// A job is one piece of work, and all who wait for it. It is queued while one of
// them is its waiter; the others only support it.
type job struct {
	id     uint64
	serial uint64 // in order of arrival
	kind   *kind
	since  time.Time
	votes  int64
	claims [ranks]int32 // by their standing

	waiter            *waiter
	lane              *lane
	voteSlot, ageSlot int
}

// A waiter is a request that waits for a permit.
type waiter struct {
	answer chan *Permit // receives once, as the waiter is taken out: nil refuses
	group  rank
	claim  *claim
	place  link[*waiter]
}

// rank is the best standing of those who want the job, in its waiter's group.
func (j *job) rank() rank {
	best := short
	for j.claims[best] == 0 {
		best++
	}
	if best.group() == background {
		return best
	}
	return j.waiter.group + best%priorities
}

func (j *job) older(o *job) bool {
	if c := j.since.Compare(o.since); c != 0 {
		return c < 0
	}
	return j.serial < o.serial
}

// A lane holds the queued jobs of one kind and rank. They all cost the same, so
// a change of that cost moves the lane and no job. It exists while it has any.
type lane struct {
	kind    *kind
	rank    rank
	byVotes heap[*job, jobsByVotes]
	byAge   heap[*job, jobsByAge]

	// The lane's keys in its tier.
	worth              float64 // of best: votes over cost
	best, oldest       *job
	worthSlot, ageSlot int
}

type (
	jobsByVotes  struct{}
	jobsByAge    struct{}
	lanesByWorth struct{}
	lanesByAge   struct{}
)

func (jobsByVotes) before(a, b *job) bool {
	return a.votes > b.votes || a.votes == b.votes && a.older(b)
}

func (lanesByWorth) before(a, b *lane) bool {
	return a.worth > b.worth || a.worth == b.worth && a.best.older(b.best)
}

func (jobsByAge) before(a, b *job) bool   { return a.older(b) }
func (lanesByAge) before(a, b *lane) bool { return a.oldest.older(b.oldest) }

func (jobsByVotes) slot(j *job) *int   { return &j.voteSlot }
func (jobsByAge) slot(j *job) *int     { return &j.ageSlot }
func (lanesByWorth) slot(l *lane) *int { return &l.worthSlot }
func (lanesByAge) slot(l *lane) *int   { return &l.ageSlot }

// job returns the ticket's job, as old as the ticket at least.
func (q *queue) job(t Ticket) *job {
	j := q.jobs[t.Job]
	if j == nil {
		q.serial++
		j = &job{id: t.Job, serial: q.serial, kind: q.catalog.use(t.Kind), since: t.Since}
		if t.Job != 0 {
			q.jobs[t.Job] = j
		}
	}
	if t.Since.Before(j.since) {
		q.unplace(j)
		j.since = t.Since
		q.place(j)
	}
	return j
}

func (q *queue) dropJob(j *job) {
	if j.claims == [ranks]int32{} {
		delete(q.jobs, j.id)
		q.catalog.drop(j.kind)
	}
}

// place puts j where it now belongs, if it is queued.
func (q *queue) place(j *job) {
	if j.waiter == nil {
		return
	}
	if r := j.rank(); j.lane == nil || j.lane.rank != r {
		q.unplace(j)
		if j.kind.lanes[r] == nil {
			j.kind.lanes[r] = &lane{kind: j.kind, rank: r}
		}
		j.lane = j.kind.lanes[r]
		j.lane.byAge.place(j)
	}
	j.lane.byVotes.place(j)
	q.placeLane(j.lane)
}

func (q *queue) unplace(j *job) {
	l := j.lane
	if l == nil {
		return
	}
	j.lane = nil
	l.byVotes.remove(j)
	l.byAge.remove(j)
	if l.byAge.Len() == 0 {
		l.kind.lanes[l.rank] = nil
	}
	q.placeLane(l)
}

// placeLane keeps l in its tier for as long as it has a job that may be served.
func (q *queue) placeLane(l *lane) {
	t := &q.tiers[l.rank]
	if l.byAge.Len() == 0 || !l.kind.open() {
		t.byWorth.remove(l)
		t.byAge.remove(l)
		return
	}
	l.best, l.oldest = l.byVotes.first(), l.byAge.first()
	l.worth = float64(l.best.votes) / float64(l.kind.cost)
	t.byWorth.place(l)
	t.byAge.place(l)
}
