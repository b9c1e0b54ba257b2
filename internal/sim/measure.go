package sim

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
)

// CrowdStats is what the clients have seen since [Crowd.Mark], or else since
// they started.
type CrowdStats struct {
	Clients int // ever added
	// Recovered clients have loaded their shape from offset -1 and come up to
	// date. Each counts once.
	Recovered int
	Requests  int
	Refetches int // 409s to reads of the log, which are no errors
	Updates   int // long polls answered with data
	Subsets   int // answered with 200
	Stale     int // answers with the handle that the client had seen expire
	// Errors are answers other than 2xx and 409, and failed connections.
	Errors   int
	ByStatus map[int]int // the errors; 0 stands for a network error
	// Fatal clients have given up, as the real one does on a 4xx or a cut body.
	Fatal     int
	LastFatal error
}

// ClientStats is the same for one client.
type ClientStats struct {
	Shape
	// Recovered says that it has loaded its shape, and Took how long after the
	// mark or its joining, whichever was later.
	Recovered         bool
	Took              time.Duration
	Refetches, Errors int
	Fatal             error // why it gave up, also before the mark

	// The rest needs [CrowdOptions.KeepRows].
	Rows   []Row         // in order, to compare with [Electric.Rows]
	Latest int           // the last write that it has had, to compare with [Database.Writes]
	Lag    time.Duration // the longest of its [Crowd.Lags]
	// Behind is the longest that it has lacked any write that it has now, counted
	// from the mark or its joining at the earliest.
	Behind time.Duration
}

// An account is the record of one subscriber. The crowd's mutex guards it.
type account struct {
	joined time.Time
	stats  ClientStats
	rows   map[Row]bool
}

func newAccount(s *subscriber) account {
	a := account{joined: time.Now().Add(s.Join), stats: ClientStats{Shape: s.Shape}}
	if s.crowd.opts.KeepRows {
		a.rows = make(map[Row]bool)
		for _, row := range s.Rows {
			a.rows[row], a.stats.Latest = true, max(a.stats.Latest, row.ID)
		}
	}
	return a
}

// Mark starts a measurement: it zeroes the counters and the clock.
func (c *Crowd) Mark() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stats = CrowdStats{Clients: c.stats.Clients, ByStatus: make(map[int]int)}
	c.marked, c.recoveries, c.lags = time.Now(), nil, nil
	for _, s := range c.subscribers {
		s.stats = ClientStats{Shape: s.Shape, Fatal: s.stats.Fatal, Latest: s.stats.Latest}
	}
}

// Stats returns the counters as they are now.
func (c *Crowd) Stats() CrowdStats {
	c.mu.Lock()
	defer c.mu.Unlock()
	stats := c.stats
	stats.Recovered, stats.ByStatus = len(c.recoveries), maps.Clone(stats.ByStatus)
	return stats
}

// Clients returns each client's figures, in the order in which they were added.
func (c *Crowd) Clients() []ClientStats {
	c.mu.Lock()
	defer c.mu.Unlock()
	clients := make([]ClientStats, len(c.subscribers))
	for i, s := range c.subscribers {
		clients[i] = s.stats
		clients[i].Rows = slices.SortedFunc(maps.Keys(s.rows), func(a, b Row) int {
			return cmp.Or(strings.Compare(a.Shape, b.Shape), cmp.Compare(a.ID, b.ID))
		})
	}
	return clients
}

// Recoveries returns how long after the mark each recovered client came up to
// date, in rising order.
func (c *Crowd) Recoveries() []time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.recoveries)
}

// Lags returns how long each write took to reach each client, by a poll or by a
// refetch, in rising order. Only writes count that were made since the mark and
// since the client joined. It needs [CrowdOptions.KeepRows].
func (c *Crowd) Lags() []time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(slices.Values(c.lags))
}

func (s *subscriber) record(update func(all *CrowdStats, own *ClientStats)) {
	s.crowd.mu.Lock()
	defer s.crowd.mu.Unlock()
	update(&s.crowd.stats, &s.stats)
}

// sinceLocked returns when the subscriber's measurement began.
func (s *subscriber) sinceLocked() time.Time {
	if s.joined.After(s.crowd.marked) {
		return s.joined
	}
	return s.crowd.marked
}

func (s *subscriber) recordError(status int, retryAfter time.Duration) {
	s.record(func(all *CrowdStats, own *ClientStats) {
		all.Errors++
		all.ByStatus[status]++
		own.Errors++
	})
	if s.crowd.opts.OnError != nil {
		s.crowd.opts.OnError(status, retryAfter)
	}
}

func (s *subscriber) recordRecovery() {
	s.record(func(_ *CrowdStats, own *ClientStats) {
		if !own.Recovered {
			own.Recovered, own.Took = true, time.Since(s.sinceLocked())
			s.crowd.recoveries = append(s.crowd.recoveries, time.Since(s.crowd.marked))
		}
	})
}

func (s *subscriber) recordRows(messages []message) {
	s.record(func(_ *CrowdStats, own *ClientStats) {
		for _, m := range messages {
			if m.Value == nil {
				continue
			}
			shape, _, _ := strings.Cut(m.Value.Title, "-")
			s.rows[Row{strings.Clone(shape), m.Value.ID}] = true
			if m.Value.ID <= own.Latest {
				continue
			}
			lag := time.Since(m.Headers.Written)
			own.Latest, own.Behind = m.Value.ID, max(own.Behind, min(lag, time.Since(s.sinceLocked())))
			if !m.Headers.Written.Before(s.sinceLocked()) {
				own.Lag, s.crowd.lags = max(own.Lag, lag), append(s.crowd.lags, lag)
			}
		}
	})
}
