package sim_test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

const roundTrip = 50 * time.Millisecond

// serveAfar puts h on a network of its own, a round trip away.
func serveAfar(t *testing.T, h http.Handler) (*sim.Server, *sim.Network) {
	network := new(sim.Network)
	server, err := sim.Serve(h, sim.ServerOptions{Network: network, RoundTrip: roundTrip})
	must(t, err)
	t.Cleanup(func() {
		server.Close()
		time.Sleep(time.Second) // for the last packets
	})
	return server, network
}

func timeRequests(t *testing.T, network *sim.Network, url string) (first, second time.Duration) {
	client := http.Client{Transport: &http.Transport{DialContext: network.Dial}}
	defer client.CloseIdleConnections()
	took := func() time.Duration {
		start := time.Now()
		res, err := client.Get(url + "/v1/health")
		must(t, err)
		defer res.Body.Close()
		_, err = io.ReadAll(res.Body)
		must(t, err)
		return time.Since(start)
	}
	return took(), took()
}

func TestARequestCostsARoundTripAndAConnectionAnother(t *testing.T) {
	t.Run("in memory", func(t *testing.T) {
		inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
			server, network := serveAfar(t, e)
			first, second := timeRequests(t, network, server.URL)
			equal(t, "the first request", first, 2*roundTrip)
			equal(t, "the second", second, roundTrip)
			expect(t, get(sim.Delay(e, roundTrip), "table=a&offset=-1"), 200, roundTrip)
		})
	})
	t.Run("over sockets", func(t *testing.T) {
		server, err := sim.Serve(sim.New(sim.Options{}), sim.ServerOptions{RoundTrip: roundTrip})
		must(t, err)
		defer server.Close()
		if first, second := timeRequests(t, nil, server.URL); first < 2*roundTrip || second < roundTrip {
			t.Errorf("got %v and %v, want at least two round trips and one", first, second)
		}
	})
}

func TestAWriterWaitsForItsReaderUntilTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := new(sim.Network)
		listener, err := network.Listen("127.0.0.1:0", 0)
		must(t, err)
		go func() { _, _ = listener.Accept() }()
		conn, err := network.Dial(t.Context(), "tcp", listener.Addr().String())
		must(t, err)
		must(t, conn.SetDeadline(time.Now().Add(time.Second)))
		n, err := conn.Write(make([]byte, 1<<20))
		timeout, _ := errors.AsType[net.Error](err)
		equal(t, "timed out", timeout != nil && timeout.Timeout(), true)
		equal(t, "bytes buffered", n, 256<<10)
	})
}

func TestADisconnectedServerKeepsItsShapes(t *testing.T) {
	inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
		server, network := serveAfar(t, e)
		crowd := sim.NewCrowd(sim.CrowdOptions{URL: server.URL, Network: network}, e.SeedShapes(sim.Subqueries("a", 10)...))
		defer crowd.Close()
		time.Sleep(time.Second)
		server.Disconnect()
		_, err := network.Dial(t.Context(), "tcp", strings.TrimPrefix(server.URL, "http://"))
		equal(t, "refused", errors.Is(err, syscall.ECONNREFUSED), true)
		must(t, server.Reconnect())
		time.Sleep(5 * time.Second)
		equal(t, "parked", e.Stats().Parked, 10)
		equal(t, "refetches", crowd.Stats().Refetches, 0)

		crowd.Mark()
		server.CutConnections(3)
		time.Sleep(5 * time.Second)
		equal(t, "requests after three cuts", crowd.Stats().Requests, 3)
	})
}

func TestOnlyNewConnectionsAreRedirected(t *testing.T) {
	inBubble(t, sim.Options{}, func(t *testing.T, e *sim.Electric) {
		server, network := serveAfar(t, e)
		crowd := sim.NewCrowd(sim.CrowdOptions{URL: server.URL, Network: network}, e.Seed("a"))
		defer crowd.Close()
		time.Sleep(time.Second)
		next := e.Sibling()
		server.Redirect(next)
		crowd.Add(sim.Subscribers("b")...)
		time.Sleep(time.Minute)
		equal(t, "parked on the first", e.Stats().Parked, 1)
		equal(t, "the second has the new shape only", next.Ready("b") && !next.Ready("a"), true)
	})
}

func TestClientsComeFromTheirOwnAddresses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sources := make(chan string, 2)
		h := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			sources <- r.RemoteAddr
			http.NotFound(w, r)
		})
		server, network := serveAfar(t, h)
		client := []sim.Client{{Shape: sim.Shape{Table: "a"}, Addr: sim.Addr(258)}}
		defer sim.NewCrowd(sim.CrowdOptions{URL: server.URL, Network: network}, client).Close()
		crowdOf(t, h, client)
		for range 2 {
			equal(t, "source", <-sources, "127.1.1.2:1")
		}
	})
}
