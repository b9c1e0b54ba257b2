package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/middleware"
)

// A cluster is two instances under one name, a and b, each of which answers with its own.
type cluster struct {
	http.Handler // a proxy to the name
	network      sim.Network
	servers      map[string]*sim.Server

	mu      sync.Mutex
	listed  []string       // nil while DNS fails
	dropped map[string]int // how many of the next dials get no answer
}

var instances = map[string]string{"a": "127.0.0.2", "b": "127.0.0.3"}

func inCluster(t *testing.T, test func(t *testing.T, c *cluster)) {
	onBothPaths(t, func(t *testing.T, via path) {
		synctest.Test(t, func(t *testing.T) {
			t.Cleanup(func() { time.Sleep(time.Minute) })
			c := &cluster{servers: map[string]*sim.Server{}, dropped: map[string]int{}}
			for name, host := range instances {
				c.servers[name] = serveOn(t, &c.network, host+":80", 10*time.Millisecond, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, name) })
			}
			c.list("a", "b")
			c.Handler = path(func(p *Proxy) http.Handler {
				p.addresses.lookup = c.lookup
				return via(p)
			}).to(t, "http://electric", func(o *Options) { o.Dial = c.dial })
			test(t, c)
		})
	})
}

func serveOn(t *testing.T, n *sim.Network, addr string, roundTrip time.Duration, h http.HandlerFunc) *sim.Server {
	s, err := sim.Serve(h, sim.ServerOptions{Network: n, Addr: addr, RoundTrip: roundTrip})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func (c *cluster) list(names ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listed = nil
	for _, name := range names {
		c.listed = append(c.listed, instances[name])
	}
}

// lookup rotates its answers, as DNS servers do.
func (c *cluster) lookup(context.Context, string) ([]string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.listed == nil {
		return nil, errors.New("no such host")
	}
	answer := slices.Clone(c.listed)
	slices.Reverse(c.listed)
	return answer, nil
}

func (c *cluster) drop(name string, dials int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropped[instances[name]+":80"] = dials
}

func (c *cluster) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	c.mu.Lock()
	c.dropped[addr]--
	dropped := c.dropped[addr] >= 0
	c.mu.Unlock()
	if dropped {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return c.network.Dial(ctx, network, addr)
}

func fetch(h http.Handler) string {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	if w.Code != http.StatusOK {
		return fmt.Sprint(w.Code)
	}
	return w.Body.String()
}

// follow sends five requests at once each second, and returns who answered, in order
// and without repeats.
func (c *cluster) follow(d time.Duration) string {
	var (
		mu   sync.Mutex
		seen []string
	)
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(time.Second) {
		var all sync.WaitGroup
		for range 5 {
			all.Go(func() {
				name := fetch(c)
				mu.Lock()
				defer mu.Unlock()
				seen = append(seen, name)
			})
		}
		all.Wait()
	}
	return strings.Join(slices.Compact(seen), " ")
}

func TestOneAddressIsKeptWhileItWorks(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		first := c.follow(150 * time.Second)
		second := map[string]string{"a": "b", "b": "a"}[first]
		if second == "" {
			t.Fatalf("got answers from %s, want one instance", first)
		}
		c.list()
		equal(t, "while DNS fails", c.follow(150*time.Second), first)

		c.list("a", "b")
		c.servers[first].Close()
		time.Sleep(time.Second)
		equal(t, "when it has stopped", c.follow(5*time.Second), second)
		equal(t, "restart", c.servers[first].Start(sim.StorageKept), nil)
		equal(t, "when it is back", c.follow(150*time.Second), second)
	})
}

func TestChangeInDNSIsFollowedButNotBackAndForth(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		c.list("a")
		equal(t, "at first", c.follow(time.Second), "a")
		c.list("b")
		equal(t, "after the change", c.follow(3*time.Minute), "a b")
		c.list("a")
		equal(t, "soon after a change back", c.follow(5*time.Minute), "b")
		time.Sleep(5 * time.Minute)
		equal(t, "in the end", fetch(c), "a")
	})
}

func TestSilentAddressIsLeftOnlyIfItAnswersNobody(t *testing.T) {
	inCluster(t, func(t *testing.T, c *cluster) {
		equal(t, "at first", fetch(c), "a")
		time.Sleep(time.Minute)
		c.drop("a", 1)
		equal(t, "with one dial lost", c.follow(5*time.Second), "a")

		// The connections that it has taken before are not used again.
		c.drop("a", 1000)
		var crowd sync.WaitGroup
		for range 20 {
			crowd.Go(func() { fetch(c) })
		}
		crowd.Wait()
		equal(t, "with all lost", c.follow(5*time.Second), "b")
	})
}

func TestLostDialIsNoOutageWhileTheUpstreamAnswers(t *testing.T) {
	for answers, want := range map[bool]middleware.Fault{true: middleware.Exhausted, false: middleware.Unreachable} {
		synctest.Test(t, func(t *testing.T) {
			t.Cleanup(func() { time.Sleep(time.Minute) })
			c := &cluster{dropped: map[string]int{}}
			server := serveOn(t, &c.network, instances["a"]+":80", 0, http.NotFound)
			var p *Proxy
			path(func(made *Proxy) http.Handler { p = made; return p }).to(t, server.URL, func(o *Options) { o.Dial = c.dial })
			c.drop("a", 1)
			if answers {
				time.AfterFunc(dialTimeout/2, func() { fetch(p) })
			}
			_, err := p.dial(t.Context(), p.connect)
			equal(t, "fault", faultOf(err), want)
		})
	}
}

func TestLackOfPortsIsNoReasonToMove(t *testing.T) {
	book := addressBook{lookup: func(context.Context, string) ([]string, error) { return []string{"a", "b"}, nil }}
	_, err := book.connect(t.Context(), func(_ context.Context, addr string) (*link, error) {
		equal(t, "address", addr, "a:")
		return nil, syscall.EADDRNOTAVAIL
	})
	equal(t, "exhausted", exhausted(err), true)
}
