package main

import (
	"log/slog"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// gcHeadroom is the least garbage worth a collection. With the runtime's own
	// 4 MiB, a busy gate with a small heap collects dozens of times a second.
	gcHeadroom = 24 << 20
	// The runtime scales those 4 MiB by the percentage, so a higher one than this
	// would overshoot the headroom.
	maxGCPercent = 100 * gcHeadroom / (4 << 20)
	// A large heap is mostly the buffers and stacks of parked polls. They are
	// quick to mark, so collecting twice as often as Go would costs little.
	minGCPercent = 50
)

// tuneMemory sets Go's memory limit to 90% of the container's, and has a small
// heap collected less often and a large one more. GOMEMLIMIT and GOGC, where set, win.
func tuneMemory(logger *slog.Logger) {
	if _, err := memlimit.Set(); err != nil {
		logger.Debug("no container memory limit found", "error", err)
	}
	if os.Getenv("GOGC") == "" {
		keepHeadroom(0)
	}
}

// keepHeadroom sets the collector's percentage now, and after each collection.
func keepHeadroom(current int) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"}}
	metrics.Read(samples)
	var live uint64
	for _, sample := range samples {
		live += sample.Value.Uint64()
	}
	percent := gcPercent(live)
	if percent != current {
		debug.SetGCPercent(percent) // it stops the world
	}
	runtime.AddCleanup(new(*byte), keepHeadroom, percent) // a pointer is never batched with other objects
}

// gcPercent returns the percentage of live that gives gcHeadroom, in coarse steps.
func gcPercent(live uint64) int {
	return int(min(max(100*gcHeadroom/max(live, 1)/50*50, minGCPercent), maxGCPercent))
}

// memoryLimit returns Go's memory limit in bytes, or 0 if there is none.
func memoryLimit() int64 {
	if limit := debug.SetMemoryLimit(-1); limit < math.MaxInt64 {
		return limit
	}
	return 0
}
