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

	// Renewals counts the 401s for an expired token that it survived.
	Renewals int
	// LastServed is when it sent the newest request that was answered with a 200,
	// also before the mark.
	LastServed struct{ Live, NonLive time.Time }
	// Stuck says that a request or a body for which it waits has brought nothing for
	// 60 s. A long poll is sent again before that, so only its body can be stuck.
	Stuck bool
	// SlowestSubset is the longest time from asking for a subset to having read it.
	SlowestSubset time.Duration

	// These three need [CrowdOptions.Database]. FalselyCurrent is the largest age of a
	// write to its shape that it lacked after an answer had said up to date. The age is
	// taken when the answer's headers came, or for SSE the event.
	FalselyCurrent time.Duration
	// OldPosition is the same for a write past the global_last_seen_lsn of a non-live
	// answer. Only writes count that every instance running at the time had published.
	OldPosition time.Duration
	// OldSchema is for how long the schema that it keeps had been outdated when it sent
	// the request that brought it. It takes a new one after each 409.
	OldSchema time.Duration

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
	joined   time.Time
	stats    ClientStats
	rows     map[Row]bool
	hash     string // of the rows that it ought to have
	unbroken int    // it is known to have the writes from 1 to this
}

func newAccount(s *subscriber) account {
	a := account{joined: time.Now().Add(s.Join), stats: ClientStats{Shape: s.Shape}}
	if s.crowd.opts.KeepRows {
		a.rows, a.hash = make(map[Row]bool), definition{Shape: s.Shape}.hash()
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
		s.stats = ClientStats{Shape: s.Shape, Fatal: s.stats.Fatal, Latest: s.stats.Latest, LastServed: s.stats.LastServed}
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
		clients[i].Stuck = s.requestSilence.tooLong() || s.bodySilence.tooLong()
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
	if !s.crowd.opts.KeepRows {
		return
	}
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
