package sim

import (
	"context"
	"math"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
)

// Client is one subscriber. With a Handle and an Offset it is up to date and
// starts with a long poll; without, it starts from offset -1. Like a browser it
// keeps the cookies that it is given.
type Client struct {
	Shape
	Handle, Offset string
	Rows           []Row  // what it has at that offset
	Schema         string // the electric-schema that it was given with them

	Header  http.Header   // sent with every request
	Addr    netip.Addr    // where it connects from: see [Addr]
	Join    time.Duration // how long after it was added it starts
	Once    bool          // leaves as soon as it is up to date
	Rate    int           // bytes a second at which it reads; 0 for no limit
	Subsets time.Duration // how often it breaks off its poll to ask for a subset

	// Asks, if set, is the shape that its URLs name. Shape is then the one that it
	// ought to get, as when an [Authorizer] sets the where clause.
	Asks *Shape
	// SSE makes its live requests streams of events, to which Rate does not apply.
	SSE bool
	// User, if set, makes it send a bearer [Token] with a life of TokenLife. It gets
	// one for each new request, and keeps that through the retries.
	User      string
	TokenLife time.Duration
}

// CrowdOptions configures a [Crowd].
type CrowdOptions struct {
	// URL is the service's base, without /v1/shape.
	URL string
	// Network carries the connections, which are kept alive. Default loopback.
	Network *Network
	// Transport, if set, carries the requests instead.
	Transport http.RoundTripper
	// Secret is sent by every client.
	Secret string
	// Seed decides the clients' random waits.
	Seed uint64
	// KeepRows makes clients decode what they read, which rows and lags need.
	KeepRows bool
	// Database, if set, is what the clients' answers are checked against: see
	// [ClientStats.FalselyCurrent]. It turns KeepRows on.
	Database *Database
	// OnError, if set, sees every answer that counts in [CrowdStats.Errors],
	// with its Retry-After. Status 0 is a network error.
	OnError func(status int, retryAfter time.Duration)
}

// Crowd is a set of clients, each following one shape for as long as it can.
type Crowd struct {
	opts    CrowdOptions
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu          sync.Mutex
	transports  map[netip.Addr]http.RoundTripper
	subscribers []*subscriber
	stats       CrowdStats
	marked      time.Time
	recoveries  []time.Duration
	lags        []time.Duration
}

// NewCrowd starts the clients. [Crowd.Close] ends them.
func NewCrowd(opts CrowdOptions, clients []Client) *Crowd {
	opts.URL = strings.TrimSuffix(opts.URL, "/")
	opts.KeepRows = opts.KeepRows || opts.Database != nil
	c := &Crowd{opts: opts, transports: make(map[netip.Addr]http.RoundTripper)}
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
		s := &subscriber{
			Client: client, crowd: c, transport: c.transportLocked(client.Addr),
			rand: rand.New(rand.NewPCG(c.opts.Seed, uint64(c.stats.Clients))),
		}
		s.account = newAccount(s)
		c.subscribers = append(c.subscribers, s)
		c.running.Go(func() { c.run(s) })
	}
}

func (c *Crowd) run(s *subscriber) {
	ctx := c.ctx
	if s.Addr.IsValid() {
		ctx = context.WithValue(ctx, sourceKey{}, s.Addr)
	}
	if s.Join > 0 && pause.For(ctx, s.Join) != nil {
		return
	}
	if err := s.follow(ctx); err != nil && ctx.Err() == nil {
		s.record(func(all *CrowdStats, own *ClientStats) { all.Fatal, all.LastFatal, own.Fatal = all.Fatal+1, err, err })
	}
}

// transportLocked returns the connections of one source address.
func (c *Crowd) transportLocked(addr netip.Addr) http.RoundTripper {
	switch {
	case c.opts.Transport != nil:
		addr = netip.Addr{}
		c.transports[addr] = c.opts.Transport
	case c.transports[addr] == nil:
		c.transports[addr] = &http.Transport{DialContext: c.opts.Network.Dial, MaxIdleConnsPerHost: math.MaxInt, DisableCompression: true}
	}
	return c.transports[addr]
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
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, transport := range c.transports {
		(&http.Client{Transport: transport}).CloseIdleConnections()
	}
}
