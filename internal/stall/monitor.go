package stall

import (
	"sync"
	"time"
)

// sweeps is how often a monitor looks in each timeout.
const sweeps = 8

// A Monitor sweeps many meters with one timer, which runs only while there are
// some. It is safe for concurrent use.
type Monitor struct {
	timeout time.Duration

	mu       sync.Mutex
	watches  map[*watch]struct{}
	sweeping bool // the timer is set
}

type watch struct {
	meter *Meter

	mu  sync.Mutex
	cut func() // nil once it may not be called
}

// NewMonitor returns a monitor that cuts a client after timeout without progress,
// and at most a quarter later.
func NewMonitor(timeout time.Duration) *Monitor {
	return &Monitor{timeout: timeout, watches: make(map[*watch]struct{})}
}

// Watch calls cut, once and on another goroutine, if meter stalls. Cut must not
// block or call stop. Once stop has returned, cut is not running and will not
// run, so it may use a ResponseWriter. Stop is idempotent.
func (m *Monitor) Watch(meter *Meter, cut func()) (stop func()) {
	w := &watch{meter: meter, cut: cut}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.watches[w] = struct{}{}
	m.scheduleLocked()
	return func() {
		m.mu.Lock()
		delete(m.watches, w)
		m.mu.Unlock()
		w.end(false)
	}
}

func (m *Monitor) scheduleLocked() {
	if !m.sweeping && len(m.watches) > 0 {
		m.sweeping = true
		time.AfterFunc(max(m.timeout/sweeps, time.Millisecond), m.sweep)
	}
}

func (m *Monitor) sweep() {
	var writing []*watch
	m.mu.Lock()
	for w := range m.watches {
		if w.meter.Writing() {
			writing = append(writing, w)
		}
	}
	m.sweeping = false
	m.scheduleLocked()
	m.mu.Unlock()

	now := time.Now()
	for _, w := range writing {
		if w.meter.Stalled(now, m.timeout) {
			w.end(true)
		}
	}
}

func (w *watch) end(stalled bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if stalled && w.cut != nil {
		w.cut()
	}
	w.cut = nil
}
