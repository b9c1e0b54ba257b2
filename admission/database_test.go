package admission

import (
	"math"
	"slices"
	"sync"
	"time"
)

// A database runs queries on a pool of connections, first come first served. If
// it has cores, the running queries share them, and each query beyond their number
// wastes a hundredth.
type database struct {
	connections chan struct{}
	cores       int

	mu      sync.Mutex
	running []*query
	since   time.Time // when the queries were last advanced
	timer   *time.Timer
	longest time.Duration // wait for a connection
}

type query struct {
	left time.Duration
	done chan struct{}
}

func newDatabase(pool, cores int) *database {
	return &database{connections: make(chan struct{}, pool), cores: cores}
}

func (d *database) run(work time.Duration) {
	queued := time.Now()
	d.connections <- struct{}{}
	defer func() { <-d.connections }()
	d.mu.Lock()
	d.longest = max(d.longest, time.Since(queued))
	d.mu.Unlock()
	if d.cores == 0 {
		time.Sleep(work)
		return
	}
	q := &query{left: work, done: make(chan struct{})}
	d.advance(q)
	<-q.done
}

func (d *database) advance(newcomers ...*query) {
	d.mu.Lock()
	defer d.mu.Unlock()
	progress := time.Duration(float64(time.Since(d.since)) * d.speed())
	d.since = time.Now()
	d.running = append(slices.DeleteFunc(d.running, func(q *query) bool {
		if q.left -= progress; q.left < time.Microsecond {
			close(q.done)
		}
		return q.left < time.Microsecond
	}), newcomers...)

	if d.timer != nil {
		d.timer.Stop()
	}
	least := time.Duration(math.MaxInt64)
	for _, q := range d.running {
		least = min(least, q.left)
	}
	if len(d.running) > 0 {
		d.timer = time.AfterFunc(time.Duration(float64(least)/d.speed()), func() { d.advance() })
	}
}

func (d *database) speed() float64 {
	n, cores := float64(len(d.running)), float64(d.cores)
	if n <= cores {
		return 1
	}
	return cores / n / (1 + (n-cores)/100)
}
