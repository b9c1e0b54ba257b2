package demo

import (
	"context"
	"fmt"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

const (
	poolSize = 16
	outage   = time.Second
)

// tables are those of a small issue tracker, each as often as it is popular.
var tables = []string{
	"issues", "issues", "issues", "issues", "issues", "comments", "comments", "comments", "comments",
	"notifications", "notifications", "notifications", "projects", "projects", "labels", "members", "drafts",
}

// A stage is one simulator and its clients.
type stage struct {
	size     int
	electric *sim.Electric
	server   *sim.Server
	crowd    *sim.Crowd // nil until filled
	back     time.Time  // from the last redeploy
}

func newStage(opts Options) (*stage, error) {
	electric := sim.New(sim.Options{Pool: poolSize, Snapshot: sim.Snapshot{Time: opts.Snapshot, Subset: opts.Snapshot / 2}})
	server, err := sim.Listen(electric)
	if err != nil {
		return nil, err
	}
	return &stage{size: opts.Clients, electric: electric, server: server}, nil
}

// fill connects the clients to url, and waits until their polls are parked.
func (s *stage) fill(ctx context.Context, url string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	s.crowd = sim.NewCrowd(sim.CrowdOptions{URL: url}, nil)
	for user := range s.size {
		s.crowd.Add(s.electric.SeedShape(sim.Shape{Table: tables[user%len(tables)], Where: fmt.Sprint("user_id = ", user)}))
	}
	if err := s.electric.Await(ctx, func(now sim.Stats) bool { return now.Parked >= s.size }); err != nil {
		return fmt.Errorf("only %d of %d clients could connect; try fewer with --clients", s.electric.Stats().Parked, s.size)
	}
	return nil
}

func (s *stage) close() {
	if s.crowd != nil {
		s.crowd.Close()
	}
	s.server.Close()
}

// redeploy takes the stages down together, and brings them back without their shapes.
func redeploy(stages ...*stage) error {
	for _, s := range stages {
		s.crowd.Mark()
		s.server.Close()
		s.electric.ResetStats()
	}
	time.Sleep(outage)
	for _, s := range stages {
		s.back = time.Now()
		if err := s.server.Start(sim.StorageLost); err != nil {
			return err
		}
	}
	return nil
}

// A score is how far a stage has recovered from its last redeploy.
type score struct {
	clients, synced, gaveUp int
	queued, peakQueued      int // snapshots
	failed, errors          int
	elapsed                 time.Duration // stops when it is over
}

func (s *stage) score() score {
	db, clients := s.electric.Stats(), s.crowd.Stats()
	now := score{
		clients: clients.Clients, synced: clients.Recovered, gaveUp: clients.Fatal,
		queued: db.Pending, peakQueued: db.PeakPending, failed: db.Failed, errors: clients.Errors,
		elapsed: time.Since(s.back),
	}
	if now.over() && now.synced > 0 {
		now.elapsed = s.crowd.Recoveries()[now.synced-1] - outage
	}
	return now
}

func (s score) over() bool { return s.synced+s.gaveUp >= s.clients }

func (s score) summary() string {
	return fmt.Sprintf("%d of %d clients in sync after %s: %d failed snapshots, %d errors",
		s.synced, s.clients, seconds(s.elapsed), s.failed, s.errors)
}
