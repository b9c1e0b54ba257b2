package demo

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

const (
	poolSize = 16
	outage   = time.Second
)

// A site is one simulator and its clients.
type site struct {
	opts Options
	instance
	crowd *sim.Crowd // nil until filled
	back  time.Time  // from the last redeploy
}

func newSite(opts Options) (*site, error) {
	first, err := listen(sim.New(sim.Options{Pool: poolSize, SnapshotOf: opts.snapshotOf}))
	if err != nil {
		return nil, err
	}
	return &site{opts: opts, instance: first}, nil
}

// fill connects the clients to url, and waits until their polls are parked.
func (s *site) fill(ctx context.Context, url string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	s.crowd = sim.NewCrowd(sim.CrowdOptions{URL: url}, nil)
	for i := range s.opts.Clients {
		client := s.electric.SeedShape(shapeOf(i))
		client.Header = headerOf(i)
		s.crowd.Add(client)
	}
	// Clients of one shape may share a poll, so only the shapes can be counted upstream.
	shapes, _ := s.opts.work()
	err := errors.Join(
		s.crowd.Await(ctx, func(now sim.CrowdStats) bool { return now.Requests >= s.opts.Clients }),
		s.electric.Await(ctx, func(now sim.Stats) bool { return now.Parked >= shapes }))
	if err != nil {
		return fmt.Errorf("only %d of %d shapes could be followed; try fewer --clients", s.electric.Stats().Parked, shapes)
	}
	return nil
}

func (s *site) close() {
	if s.crowd != nil {
		s.crowd.Close()
	}
	s.server.Close()
}

// redeploy takes the sites down together, and brings them back without their shapes.
func redeploy(sites ...*site) error {
	for _, s := range sites {
		s.crowd.Mark()
		s.server.Close()
		s.electric.ResetStats()
	}
	time.Sleep(outage)
	for _, s := range sites {
		s.back = time.Now()
		if err := s.server.Start(sim.StorageLost); err != nil {
			return err
		}
	}
	return nil
}
