package sim

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// cores shares a database's processors equally among the tasks that run on them.
type cores struct {
	count      int // 0 for as many as there are tasks
	contention float64

	mu      *sync.Mutex // the Database's
	tasks   []*task     // the one with the least left comes first
	updated time.Time   // when each task's left was right
	stop    func()      // stops the timer for the first task
}

type task struct {
	left time.Duration // at full speed
	done func()
}

// runLocked calls done, with the lock held, after the given work. A call of stop
// may come too late to prevent that.
func (c *cores) runLocked(work time.Duration, done func()) (stop func()) {
	if c.count == 0 {
		return after(c.mu, work, done)
	}
	t := &task{work, done}
	c.changeLocked(func() {
		c.tasks = append(c.tasks, t)
		slices.SortStableFunc(c.tasks, func(a, b *task) int { return cmp.Compare(a.left, b.left) })
	})
	return func() {
		c.changeLocked(func() { c.tasks = slices.DeleteFunc(c.tasks, func(other *task) bool { return other == t }) })
	}
}

// changeLocked credits the tasks with their progress, lets change alter the list,
// and sets the timer for the new speed.
func (c *cores) changeLocked(change func()) {
	now := time.Now()
	progress := time.Duration(float64(now.Sub(c.updated)) / c.slowdownLocked())
	for _, t := range c.tasks {
		t.left -= progress
	}
	c.updated = now
	change()

	if c.stop != nil {
		c.stop()
	}
	if len(c.tasks) > 0 {
		first := c.tasks[0]
		c.stop = after(c.mu, time.Duration(float64(first.left)*c.slowdownLocked()), func() { c.finishLocked(first) })
	}
}

func (c *cores) finishLocked(t *task) {
	if len(c.tasks) > 0 && c.tasks[0] == t {
		c.changeLocked(func() { c.tasks = c.tasks[1:] })
		t.done()
	}
}

// slowdownLocked is how many times longer each task takes than it would alone.
func (c *cores) slowdownLocked() float64 {
	extra := float64(max(0, len(c.tasks)-c.count))
	return (1 + extra/float64(c.count)) * (1 + extra*c.contention)
}
