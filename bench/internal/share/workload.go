package share

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gatekeeper/gatekeeper/bench/internal/peer"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/internal/sim"
)

const (
	steady   = 3 * time.Second // between the last client's joining and the redeploy
	outage   = time.Second
	settling = 2 * time.Second // between the last write and the end
	// streamsEach is how many clients share an HTTP/2 connection.
	streamsEach = 80
)

// A workload is clients that join busy shapes one by one, and then go through a
// redeploy that loses the storage. Every peer gets the same one, for the same time.
type workload struct {
	clients, shapes int
	skewed          bool // the nth shape has 1/n of the clients of the first
	writes          int  // a second, each to a shape that is picked at random
	snapshot        sim.Snapshot
	joining, after  time.Duration // before and after the redeploy
	http2           bool          // where a connection each would pass the usual limit on descriptors
}

func (w workload) play(ctx context.Context, through string, opts peer.Options) (report.Run, error) {
	electric := sim.New(sim.Options{Snapshot: w.snapshot})
	server, err := sim.Listen(electric)
	if err != nil {
		return report.Run{}, err
	}
	defer server.Close()
	opts.Upstream = strings.TrimPrefix(server.URL, "http://")
	proxy, err := peer.Start(ctx, through, configure(through, opts, w.http2))
	if err != nil {
		return report.Run{}, err
	}
	defer proxy.Stop()
	idle, err := proxy.Usage()
	if err != nil {
		return report.Run{}, err
	}

	shapes := sim.Shapes("items", w.shapes)
	crowdOpts := sim.CrowdOptions{URL: "http://" + proxy.Addr, KeepRows: true}
	if w.http2 {
		crowdOpts.Transport = newConnections(w.clients / streamsEach)
	}
	crowd := sim.NewCrowd(crowdOpts, w.crowd(shapes))
	defer crowd.Close()
	stopWriting := w.write(ctx, electric, shapes)
	defer stopWriting()

	err = pause.For(ctx, w.joining+steady)
	lagsBefore := crowd.Lags()
	err = errors.Join(err, server.Restart(outage, sim.StorageLost), pause.For(ctx, w.after))
	stopWriting()
	err = errors.Join(err, pause.For(ctx, settling))
	used, usageErr := proxy.Usage()
	if err := errors.Join(err, usageErr); err != nil {
		return report.Run{}, err
	}

	upstream, spent := electric.Stats(), used.CPU-idle.CPU
	return report.Run{Figures: map[report.Figure]float64{
		requests:     float64(upstream.Requests),
		downloads:    float64(upstream.Downloads),
		downloadsPer: float64(upstream.Downloads) / float64(2*w.shapes),
		steadyLag:    p99(lagsBefore),
		lag:          p99(crowd.Lags()),
		behind:       float64(countBehind(crowd, electric.Database())),
		cpu:          spent.Seconds(),
		cpuEach:      float64(spent.Microseconds()) / float64(crowd.Stats().Requests),
	}}, nil
}

// crowd returns the clients. Each shape has at least one, and each client has the
// headers that a load balancer would add.
func (w workload) crowd(shapes []sim.Shape) []sim.Client {
	random := rand.New(rand.NewPCG(1, 0))
	clients := make([]sim.Client, w.clients)
	for i, turn := range random.Perm(w.clients) {
		shape := i % w.shapes
		if w.skewed && i >= w.shapes {
			shape = int(math.Pow(float64(w.shapes+1), random.Float64())) - 1
		}
		clients[i] = sim.Client{
			Shape:  shapes[shape],
			Join:   w.joining * time.Duration(turn) / time.Duration(w.clients),
			Header: http.Header{"X-Forwarded-For": {sim.Addr(i).String()}, "X-Amzn-Trace-Id": {fmt.Sprintf("Root=1-%08x", i)}},
		}
	}
	return clients
}

// write writes to the shapes until stop is called, which is idempotent.
func (w workload) write(ctx context.Context, electric *sim.Electric, shapes []sim.Shape) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var writing sync.WaitGroup
	writing.Go(func() {
		random := rand.New(rand.NewPCG(2, 0))
		gap := time.Second / time.Duration(w.writes)
		for next := time.Now(); pause.For(ctx, time.Until(next)) == nil && ctx.Err() == nil; next = next.Add(gap) {
			electric.Write(shapes[random.IntN(len(shapes))])
		}
	})
	return func() {
		cancel()
		writing.Wait()
	}
}

// countBehind counts the clients that lack a write, or have given up.
func countBehind(crowd *sim.Crowd, db *sim.Database) (n int) {
	for _, c := range crowd.Clients() {
		if c.Fatal != nil || !c.Recovered || c.Latest < db.Writes(c.Shape) {
			n++
		}
	}
	return n
}

// p99 returns that quantile of sorted lags, in milliseconds.
func p99(lags []time.Duration) float64 {
	if len(lags) == 0 {
		return 0
	}
	return lags[len(lags)*99/100].Seconds() * 1000
}

// connections spreads requests over HTTP/2 connections in the clear.
type connections struct {
	transports []*http.Transport
	turn       atomic.Uint64
}

func newConnections(n int) *connections {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	c := new(connections)
	for range n {
		c.transports = append(c.transports, &http.Transport{Protocols: &protocols, DisableCompression: true})
	}
	return c
}

func (c *connections) RoundTrip(r *http.Request) (*http.Response, error) {
	return c.transports[c.turn.Add(1)%uint64(len(c.transports))].RoundTrip(r)
}
