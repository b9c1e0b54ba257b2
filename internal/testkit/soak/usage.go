package soak

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

const (
	// settleTime is how long a gate has to return to its start. It covers the
	// time for which the gate keeps an unused connection to its upstream.
	settleTime = 2 * time.Minute

	// The live heap may keep this much beside the cache: for each shard, the dashboard's history and
	// the known resources, and for each client at the peak, the record of its goroutines
	// and its room in maps, which Go reuses and never frees.
	heapAllowance          = 2 << 20
	heapAllowancePerClient = 2 << 10
)

// Usage is what a gate's process holds.
type Usage struct {
	Goroutines, Descriptors int
	Heap, Resident          int64 // bytes
}

func usageOf(m gatetest.Metrics) Usage {
	return Usage{
		Goroutines:  int(m.Sum("go_goroutines")),
		Descriptors: int(m.Sum("process_open_fds")),
		Heap:        int64(m.Sum("go_memstats_heap_alloc_bytes")),
		Resident:    int64(m["process_resident_memory_bytes"]), // not on every system
	}
}

// measure reads the usage after two collections, which leave only live objects
// and empty the pools.
func (l *lane) measure(ctx context.Context) (Usage, error) {
	for range 2 {
		if _, err := l.gate.Admin(ctx, http.MethodGet, "/debug/pprof/heap?gc=1&debug=1", ""); err != nil {
			return Usage{}, err
		}
	}
	m, err := l.gate.Metrics(ctx)
	if err != nil {
		return Usage{}, err
	}
	return usageOf(m), nil
}

// watch raises peak until ctx ends or the gate dies.
func (l *lane) watch(ctx context.Context, peak *Usage) {
	for pause.For(ctx, time.Second) == nil {
		select {
		case <-l.gate.Exited():
			return
		default:
		}
		m, err := l.gate.Metrics(ctx)
		if err != nil {
			continue // If it has died, the next round tells.
		}
		now := usageOf(m)
		*peak = Usage{
			max(peak.Goroutines, now.Goroutines), max(peak.Descriptors, now.Descriptors),
			max(peak.Heap, now.Heap), max(peak.Resident, now.Resident),
		}
	}
}

// settle waits for the gate to return every permit and all that it has used.
func (l *lane) settle(ctx context.Context, r *Result) error {
	deadline := time.Now().Add(settleTime)
	for {
		err := l.compare(ctx, r)
		if err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(500 * time.Millisecond)
	}
}

func (l *lane) compare(ctx context.Context, r *Result) (err error) {
	if r.After, err = l.measure(ctx); err != nil {
		return err
	}
	m, err := l.gate.Metrics(ctx)
	if err != nil {
		return err
	}
	r.Admitted, r.Released = int(m.Sum("gatekeeper_admitted_total")), int(m.Sum("gatekeeper_permits_released_total"))
	r.Epochs, r.Shared = int(m.Sum("gatekeeper_epochs_total")), int(m.Sum("gatekeeper_collapse_shared_total"))
	r.Stalled = int(m.Sum("gatekeeper_permits_cut_total", "cause=stalled"))
	r.CacheHits = int(m.Sum("gatekeeper_cache_hits_total"))
	cached := int64(m.Sum("gatekeeper_cache_bytes"))
	if cached > cacheSize {
		return fmt.Errorf("the cache keeps %d bytes, and may keep %d", cached, cacheSize)
	}
	allowance := cached + int64(heapAllowance*len(l.shards)+heapAllowancePerClient*l.opts.Clients)
	return errors.Join(l.gate.Idle(ctx), r.After.within(r.Before, allowance))
}

func (u Usage) within(start Usage, heapAllowance int64) error {
	if u.Goroutines > start.Goroutines || u.Descriptors > start.Descriptors || u.Heap > start.Heap+heapAllowance {
		return fmt.Errorf("the gate began with %+v and keeps %+v", start, u)
	}
	return nil
}
