// Package soak runs the gatekeeper binary under mixed traffic and faults for as
// long as asked, and checks that it lost nothing and kept nothing.
//
// Each protocol has a lane: clients, a gate process and its shards' upstreams.
// Clients read, poll, stream and write, and some hang up or stop reading. Upstreams
// cut bodies and restart, and an operator tunes the gate and switches it to new
// instances. A recorder in front of the upstreams notes every response, and each
// client compares what it got with that record. The seed decides every choice, but
// not the order in which the machine runs them.
package soak

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
)

// Options describes a run.
type Options struct {
	// Binary is the path of the gatekeeper to test.
	Binary string
	// Duration is how long the traffic lasts.
	Duration time.Duration
	// Clients is how many there are in all. A third go to each protocol.
	Clients int
	// Think is a client's mean pause between requests.
	Think time.Duration
	// FaultEvery is the mean time between two faults in a lane.
	FaultEvery time.Duration
	// MemoryCap, if above zero, is the most bytes that a gate may map. The kernel
	// enforces it, and the Go memory limit is set below it as in a container.
	MemoryCap int64
	Seed      uint64
}

// Run soaks a gate for each protocol, all at once. If ctx ends, the traffic ends
// early and is checked all the same. An error means that the run itself failed;
// what the gates did wrong is in the report.
func Run(ctx context.Context, opts Options) (Report, error) {
	protocols := protocols()
	if opts.Clients < len(protocols) || opts.Duration <= 0 || opts.Think <= 0 || opts.FaultEvery <= 0 {
		return nil, errors.New("soak: a run needs at least 3 clients, and a duration, think time and fault interval above zero")
	}
	opts.Clients /= len(protocols)

	report := make(Report, len(protocols))
	lanes, ctx := errgroup.WithContext(ctx)
	for i, p := range protocols {
		lanes.Go(func() (err error) {
			report[i], err = runLane(ctx, p, opts)
			return err
		})
	}
	return report, lanes.Wait()
}

// A protocol is what one lane has of its own.
type protocol struct {
	name       string
	shardNames []string // its shardNames: "" if the gate has a single upstream
	settings   []string
	upstream   func() upstream
	script     func() script // of one client
}

func protocols() []protocol {
	return []protocol{{
		name:       "electric",
		shardNames: []string{"eu", "us"},
		settings: []string{
			"ROUTE_BY=header:" + shardHeader, "TABLE_PRIORITIES=r0=high,r1=low", "TABLE_LIMITS=r1=1,r2=1," + huge + "=1",
		},
		upstream: newElectric,
		script:   func() script { return new(shapeScript) },
	}, {
		name:       "durable-streams",
		shardNames: []string{""},
		upstream:   func() upstream { return newDocuments(false) },
		script:     func() script { return &documentScript{live: true} },
	}, {
		name:       "generic",
		shardNames: []string{"eu", "us"},
		settings:   []string{"ROUTE_BY=host", "IGNORE_PARAMS=offset"},
		upstream:   func() upstream { return newDocuments(true) },
		script:     func() script { return new(documentScript) },
	}}
}
