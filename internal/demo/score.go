package demo

import (
	"fmt"
	"sort"
	"time"
)

// A score is how far a site has recovered from its last redeploy.
type score struct {
	clients, gaveUp    int
	recoveries         []time.Duration // of the clients in sync, from Electric's return, in rising order
	queued, peakQueued int             // snapshots
	failed, errors     int
	elapsed            time.Duration // stops when it is over
}

func (s *site) score() score {
	db, clients := s.electric.Stats(), s.crowd.Stats()
	now := score{
		clients: clients.Clients, gaveUp: clients.Fatal,
		queued: db.Pending, peakQueued: db.PeakPending, failed: db.Failed, errors: clients.Errors,
		elapsed: time.Since(s.back),
	}
	for _, d := range s.crowd.Recoveries() {
		now.recoveries = append(now.recoveries, max(d-outage, 0))
	}
	if now.over() && now.synced() > 0 {
		now.elapsed = now.recoveries[now.synced()-1]
	}
	return now
}

func (s score) synced() int { return len(s.recoveries) }

func (s score) over() bool { return s.synced()+s.gaveUp >= s.clients }

// shareBy returns the share of the clients that were in sync after d.
func (s score) shareBy(d time.Duration) float64 {
	return float64(sort.Search(s.synced(), func(i int) bool { return s.recoveries[i] > d })) / float64(s.clients)
}

// mean returns how long the clients have been out of sync so far, on average.
func (s score) mean() time.Duration {
	sum := time.Duration(s.clients-s.synced()) * s.elapsed
	for _, d := range s.recoveries {
		sum += d
	}
	return sum / time.Duration(s.clients)
}

func (s score) summary() string {
	return fmt.Sprintf("%d of %d clients in sync after %s, %s on average: %d failed snapshots, %d errors",
		s.synced(), s.clients, seconds(s.elapsed), seconds(s.mean()), s.failed, s.errors)
}
