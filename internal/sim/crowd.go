package sim

import (
	"context"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// Client is one subscriber. With a Handle and an Offset it is up to date and
// starts with a long poll; without, it starts from offset -1.
type Client struct {
	Shape
	Handle, Offset string
	Header         http.Header // sent with every request
	Once           bool        // leaves as soon as it is up to date
}

// Subscribers returns a client with no data for each table.
func Subscribers(tables ...string) []Client {
	clients := make([]Client, len(tables))
	for i, table := range tables {
		clients[i].Table = table
	}
	return clients
}

// CrowdOptions configures a [Crowd].
type CrowdOptions struct {
	// URL is the service's base, without /v1/shape.
	URL string
	// Transport carries the requests. The default keeps connections alive.
	Transport http.RoundTripper
	// Secret is sent by every client.
	Secret string
	// Seed decides the clients' random waits.
	Seed uint64
	// OnError, if set, sees every answer that counts in [CrowdStats.Errors],
	// with its Retry-After. Status 0 is a network error.
	OnError func(status int, retryAfter time.Duration)
}

// CrowdStats is what the clients have seen since [Crowd.Mark], or else since
// they started.
type CrowdStats struct {
	Clients int // ever added
	// Recovered clients have loaded their shape from offset -1 and come up to
	// date. Each counts once.
	Recovered int
	Requests  int
	Refetches int // 409s, which are no errors
	Updates   int // long polls answered with data
	// Errors are answers other than 2xx and 409, and failed connections.
	Errors   int
	ByStatus map[int]int // the errors; 0 stands for a network error
	// Fatal clients have given up, as the real one does on a 4xx or a cut body.
	Fatal     int
	LastFatal error
}

// Crowd is a set of clients, each following one shape for as long as it can.
type Crowd struct {
	opts    CrowdOptions
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu         sync.Mutex
	stats      CrowdStats
	marked     time.Time
	round      int // counts calls of Mark, from 1
	recoveries []time.Duration
}

// NewCrowd starts the clients. [Crowd.Close] ends them.
func NewCrowd(opts CrowdOptions, clients []Client) *Crowd {
	opts.URL = strings.TrimSuffix(opts.URL, "/")
	if opts.Transport == nil {
		opts.Transport = &http.Transport{MaxIdleConnsPerHost: math.MaxInt, DisableCompression: true}
	}
	c := &Crowd{opts: opts}
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.Mark()
	c.Add(clients...)
	return c
}

// Add starts more clients.
func (c *Crowd) Add(clients ...Client) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, client := range clients {
		c.stats.Clients++
		s := &subscriber{Client: client, crowd: c, rand: rand.New(rand.NewPCG(c.opts.Seed, uint64(c.stats.Clients)))}
		c.running.Go(func() {
			if err := s.follow(c.ctx); err != nil && c.ctx.Err() == nil {
				c.record(func(stats *CrowdStats) { stats.Fatal, stats.LastFatal = stats.Fatal+1, err })
			}
		})
	}
}

// Mark starts a measurement: it zeroes the counters and the clock.
func (c *Crowd) Mark() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stats = CrowdStats{Clients: c.stats.Clients, ByStatus: make(map[int]int)}
	c.marked, c.recoveries = time.Now(), nil
	c.round++
}

// Stats returns the counters as they are now.
func (c *Crowd) Stats() CrowdStats {
	c.mu.Lock()
	defer c.mu.Unlock()
	stats := c.stats
	stats.Recovered, stats.ByStatus = len(c.recoveries), maps.Clone(stats.ByStatus)
	return stats
}

// Recoveries returns how long after the mark each recovered client came up to
// date, in rising order.
func (c *Crowd) Recoveries() []time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.recoveries)
}

// Await polls the counters until done accepts them or ctx ends. The error
// quotes the last ones seen.
func (c *Crowd) Await(ctx context.Context, done func(CrowdStats) bool) error {
	return await(ctx, c.Stats, done)
}

// Wait returns once every client has left or given up. If ctx ends first, it
// hangs them up.
func (c *Crowd) Wait(ctx context.Context) {
	defer context.AfterFunc(ctx, c.stop)()
	c.running.Wait()
}

// Close hangs up every client and waits for it.
func (c *Crowd) Close() {
	c.stop()
	c.running.Wait()
	(&http.Client{Transport: c.opts.Transport}).CloseIdleConnections()
}

func (c *Crowd) record(update func(*CrowdStats)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	update(&c.stats)
}

func (c *Crowd) recordError(status int, retryAfter time.Duration) {
	c.record(func(stats *CrowdStats) {
		stats.Errors++
		stats.ByStatus[status]++
	})
	if c.opts.OnError != nil {
		c.opts.OnError(status, retryAfter)
	}
}

func (c *Crowd) recordRecovery(s *subscriber) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.recoveredIn != c.round {
		s.recoveredIn = c.round
		c.recoveries = append(c.recoveries, time.Since(c.marked))
	}
}
