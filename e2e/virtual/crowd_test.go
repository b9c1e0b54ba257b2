package virtual

import (
	"container/heap"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// arrival is the time over which the clients first come.
	arrival = 10 * time.Second
	// The TypeScript client's bounds on its random wait after an error.
	firstBackoff, maxBackoff = time.Second, 32 * time.Second
)

// A client is a record, and has a goroutine only while it has a request in flight.
// It comes with a stale handle, and is served once it has loaded its shape and, if
// it wants one, a subset.
type client struct {
	id, shape int
	source    rand.PCG
	due       time.Time
	backoff   time.Duration

	handle, offset string
	loaded         bool
}

// One client in so many goes on to a subset, or to a long poll, and one request in
// so many is given up early.
const subsetOneIn, pollOneIn, hangUpOneIn = 100, 50, 20

type crowd struct {
	ctx            context.Context
	gate           http.Handler
	running        sync.WaitGroup
	left, requests atomic.Int64
	wrong          atomic.Pointer[error] // an answer that would be fatal to a real client

	mu       sync.Mutex
	sleepers sleepers
}

func newCrowd(ctx context.Context, s size, seed uint64, gate http.Handler) *crowd {
	c := &crowd{ctx: ctx, gate: gate, sleepers: make(sleepers, s.clients)}
	c.left.Store(int64(s.clients))
	now := time.Now()
	for id := range c.sleepers {
		cl := &client{id: id, shape: id, source: *rand.NewPCG(seed, uint64(1+id)), handle: "1-1", offset: "0_inf"}
		random := rand.New(&cl.source)
		// Every shape has a client, and the rest favour the first shapes.
		if id >= s.shapes {
			cl.shape = random.IntN(1 + random.IntN(s.shapes))
		}
		cl.due, c.sleepers[id] = now.Add(between(random, 0, arrival)), cl
	}
	heap.Init(&c.sleepers)
	return c
}

func (c *crowd) served() bool { return c.left.Load() == 0 }

// wake starts the clients that are due.
func (c *crowd) wake() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for now := time.Now(); len(c.sleepers) > 0 && !c.sleepers[0].due.After(now); {
		cl := heap.Pop(&c.sleepers).(*client)
		c.running.Go(func() { c.follow(cl) })
	}
}

// follow sends a client's requests until it is served, or has to wait.
func (c *crowd) follow(cl *client) {
	for random := rand.New(&cl.source); ; {
		query := "&live=true"
		switch {
		case cl.offset == "-1":
			query = ""
		case cl.loaded && cl.id%subsetOneIn == 0:
			query = "&subset__where=true"
		}
		status, header := c.send(cl, random, query)
		switch {
		case status == http.StatusConflict:
			cl.handle, cl.offset, cl.loaded, cl.backoff = header.Get("Electric-Handle"), "-1", false, 0
		case status == http.StatusOK && (cl.loaded || cl.id%pollOneIn != 0):
			c.left.Add(-1)
			return
		case status == http.StatusOK:
			cl.handle, cl.offset, cl.loaded, cl.backoff = header.Get("Electric-Handle"), "0_inf", true, 0
		case status == 0, status >= http.StatusInternalServerError:
			seconds, _ := strconv.Atoi(header.Get("Retry-After"))
			cl.backoff = min(max(2*cl.backoff, firstBackoff), maxBackoff)
			cl.due = time.Now().Add(max(time.Duration(seconds)*time.Second, between(random, 0, cl.backoff)))
			c.mu.Lock()
			defer c.mu.Unlock()
			heap.Push(&c.sleepers, cl)
			return
		default:
			c.wrong.Store(new(fmt.Errorf("client %+v got %d", *cl, status)))
			c.left.Add(-1)
			return
		}
	}
}

// send returns status 0 if the client has hung up, or its connection was dropped.
func (c *crowd) send(cl *client, random *rand.Rand, query string) (status int, header http.Header) {
	c.requests.Add(1)
	ctx := c.ctx
	// A client that has had an error keeps waiting: otherwise some would starve
	// by their own doing.
	if cl.backoff == 0 && random.IntN(hangUpOneIn) == 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer time.AfterFunc(between(random, 0, time.Second), cancel).Stop()
	}
	r := &http.Request{
		Method: http.MethodGet, Body: http.NoBody, RemoteAddr: strconv.Itoa(cl.id),
		URL: &url.URL{Path: "/v1/shape", RawQuery: "table=" + table(cl.shape) + "&handle=" + cl.handle + "&offset=" + cl.offset + query},
	}
	w := &response{header: make(http.Header)}
	if dropped(c.gate, w, r.WithContext(ctx)) || ctx.Err() != nil {
		return 0, nil
	}
	return w.status, w.header
}

// A response keeps all but the body.
type response struct {
	header http.Header
	status int
}

func (r *response) Header() http.Header         { return r.header }
func (r *response) WriteHeader(status int)      { r.status = status }
func (r *response) Write(p []byte) (int, error) { return len(p), nil }

// sleepers is a heap of clients, with the first that is due on top.
type sleepers []*client

func (s sleepers) Len() int           { return len(s) }
func (s sleepers) Less(i, j int) bool { return s[i].due.Before(s[j].due) }
func (s sleepers) Swap(i, j int)      { s[i], s[j] = s[j], s[i] }
func (s *sleepers) Push(x any)        { *s = append(*s, x.(*client)) }

func (s *sleepers) Pop() any {
	last := (*s)[len(*s)-1]
	*s = (*s)[:len(*s)-1]
	return last
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}
