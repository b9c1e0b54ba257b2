package warm

import (
	"cmp"
	"container/heap"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
)

// unknownCost stands in for the cost of a kind until the gate has measured it.
const unknownCost = 100 * time.Millisecond

// A backlog decides which of a run's jobs go next, by the rule that the gate has
// for clients: the table's priority first, and then the most use for the least
// cost. It is safe for concurrent use.
//
// The gate cannot do this by itself, since it sees only the few jobs that have a
// worker. For the same reason a table with a limit gets only a few workers: they
// would wait for its places, and hold up every other table.
type backlog struct {
	mu     sync.Mutex
	kinds  map[admission.Kind]*kindQueue
	ready  kindHeap // the kinds that have jobs left
	tables admission.Tables

	out     map[int64]*kindQueue // jobs that were taken and are not done
	all     flow
	byTable map[string]*flow // of the tables with a limit
}

// A flow is the jobs that are out, and the rate at which they come back.
type flow struct {
	out    int
	recent float64 // done within about the last four calls of take
}

// hasRoom lets as many be out as can run, a few more that wait for a permit, and
// enough on top that quick ones do not run out between two calls of take.
func (f *flow) hasRoom(limit int) bool { return f.out < withSpare(limit)+int(f.recent) }

func withSpare(limit int) int { return limit + min(limit, 32) }

// A kindQueue is the jobs of one kind, the next at the end.
type kindQueue struct {
	kind     admission.Kind
	jobs     []queued
	priority admission.Priority
	cost     time.Duration // zero until it is measured
	out      int
	index    int // in the heap, or -1
}

type queued struct {
	id    int64
	usage float64
}

func newBacklog() *backlog {
	return &backlog{kinds: make(map[admission.Kind]*kindQueue), out: make(map[int64]*kindQueue)}
}

// add takes in a job. Among equals, the lowest ID goes first. Call start after
// the last.
func (b *backlog) add(id int64, kind admission.Kind, usage float64) {
	q := b.kinds[kind]
	if q == nil {
		q = &kindQueue{kind: kind}
		b.kinds[kind] = q
		b.ready.Push(q)
	}
	q.jobs = append(q.jobs, queued{id, max(usage, minUsage)})
}

func (b *backlog) start() {
	for _, q := range b.ready {
		slices.SortFunc(q.jobs, func(x, y queued) int { return cmp.Or(cmp.Compare(x.usage, y.usage), cmp.Compare(y.id, x.id)) })
	}
	heap.Init(&b.ready)
}

// learn takes in the gate's table settings, and the costs that it has measured.
func (b *backlog) learn(tables admission.Tables, kinds []admission.KindStats) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !maps.Equal(tables.Priorities, b.tables.Priorities) {
		for _, q := range b.ready {
			q.priority = tables.Priorities[q.kind.Table]
		}
		heap.Init(&b.ready)
	}
	if !maps.Equal(tables.Limits, b.tables.Limits) {
		b.byTable = make(map[string]*flow)
		for table := range tables.Limits {
			b.byTable[table] = new(flow)
		}
		for _, q := range b.out {
			if f := b.byTable[q.kind.Table]; f != nil {
				f.out++
			}
		}
	}
	b.tables = tables
	for _, stats := range kinds {
		if q := b.kinds[stats.Kind]; q != nil && stats.Cost > 0 {
			q.cost = stats.Cost
			b.fixLocked(q)
		}
	}
}

// take returns the jobs to offer next, for a gate that runs limit at once, and
// whether any are left.
func (b *backlog) take(limit int) (ids []int64, more bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var full []*kindQueue
	for len(b.ready) > 0 && b.all.hasRoom(limit) {
		q := heap.Pop(&b.ready).(*kindQueue)
		if f := b.byTable[q.kind.Table]; f != nil && !f.hasRoom(b.tables.Limits[q.kind.Table]) {
			full = append(full, q)
			continue
		}
		id := q.next().id
		ids, q.jobs, b.out[id] = append(ids, id), q.jobs[:len(q.jobs)-1], q
		b.countLocked(q, +1)
		if len(q.jobs) > 0 {
			heap.Push(&b.ready, q)
		}
	}
	for _, q := range full {
		heap.Push(&b.ready, q)
	}
	b.all.recent *= 0.75
	for _, f := range b.byTable {
		f.recent *= 0.75
	}
	return ids, len(b.ready) > 0
}

// done notes that a job has been worked, whatever came of it. Any but the first
// attempt at a job from take is ignored.
func (b *backlog) done(id int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if q := b.out[id]; q != nil {
		delete(b.out, id)
		b.countLocked(q, -1)
		b.fixLocked(q)
	}
}

func (b *backlog) countLocked(q *kindQueue, change int) {
	q.out += change
	for _, f := range [...]*flow{&b.all, b.byTable[q.kind.Table]} {
		if f != nil {
			f.out += change
			f.recent += float64(max(-change, 0))
		}
	}
}

func (b *backlog) fixLocked(q *kindQueue) {
	if q.index >= 0 {
		heap.Fix(&b.ready, q.index)
	}
}

func (q *kindQueue) next() queued { return q.jobs[len(q.jobs)-1] }

// worth is the use that the next job brings for a second of work. A kind that is
// not measured looks dearer with each job that is out, so that every kind is soon
// measured, and no slow one takes all workers first.
func (q *kindQueue) worth() float64 {
	return q.next().usage / cmp.Or(q.cost, unknownCost*time.Duration(1+q.out)).Seconds()
}

// A kindHeap implements heap.Interface.
type kindHeap []*kindQueue

func (h kindHeap) Len() int { return len(h) }

func (h kindHeap) Less(i, j int) bool {
	a, b := h[i], h[j]
	return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(b.worth(), a.worth()), cmp.Compare(a.next().id, b.next().id)) < 0
}

func (h kindHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *kindHeap) Push(x any) {
	q := x.(*kindQueue)
	q.index, *h = len(*h), append(*h, q)
}

func (h *kindHeap) Pop() any {
	q := (*h)[len(*h)-1]
	q.index, *h = -1, (*h)[:len(*h)-1]
	return q
}
