package harm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/internal/sim"
)

const (
	arrival   = 2 * time.Second   // over which the live clients come
	settling  = 3 * time.Second   // lets their rush pass before the event
	patience  = 150 * time.Second // for all clients to be in sync
	lookEvery = 500 * time.Millisecond
	writeTick = 10 * time.Millisecond
)

// A world is a scenario being played.
type world struct {
	Scenario
	Setup
	ctx  context.Context
	rand *rand.Rand

	instances  []*sim.Electric // all that ever ran; the last is the one that events befall
	balancer   *sim.Balancer   // nil without one
	authorizer *sim.Authorizer
	server     *sim.Server
	crowd      *sim.Crowd
	members    []member    // the crowd's clients, by index
	written    []sim.Shape // those that get writes

	// What the event has done.
	err                error
	lost, dropped      bool              // shapes; and downloads under way, which no client survives
	struck             map[sim.Shape]int // by mishaps, with how many victims those may have
	revoked            map[string]time.Time
	outage, later      time.Duration
	frozen, restarting time.Duration
	restarts           int
}

type member struct {
	*Group
	user string
}

func userOf(table string, shape int) string { return table + "." + strconv.Itoa(shape) }

// Play runs the scenario once.
func (s Scenario) Play(ctx context.Context, setup Setup) (Result, error) {
	w := &world{
		Scenario: s, Setup: setup, ctx: ctx, rand: rand.New(rand.NewPCG(setup.Seed, 0)),
		struck: make(map[sim.Shape]int), revoked: make(map[string]time.Time),
	}
	defer w.close()
	if err := w.open(); err != nil {
		return Result{}, err
	}
	if err := w.gather(); err != nil {
		return Result{}, err
	}

	for _, e := range w.instances {
		e.ResetStats()
	}
	if w.OnEvent != nil {
		w.OnEvent()
	}
	w.crowd.Mark()
	start := time.Now()
	defer w.report()()
	w.admit(func(g *Group) bool { return g.Start == Visiting })
	if w.event != nil {
		w.event(w)
	}
	back := time.Now()
	w.admit(func(g *Group) bool { return g.Start != Live && g.Start != Visiting })
	if !w.Gentle {
		w.electric().Write(w.written...)
	}
	w.write(w.Lasts)
	w.awaitSync()
	result := w.measure(time.Since(back))
	result.Event = back.Sub(start)
	return result, errors.Join(w.err, context.Cause(ctx))
}

func (w *world) electric() *sim.Electric { return w.instances[len(w.instances)-1] }

func (w *world) open() (err error) {
	costs := make(map[sim.Shape]sim.Snapshot)
	for _, g := range w.Groups {
		for _, shape := range g.Shapes {
			costs[shape] = g.Snapshot
		}
		if g.Start != Visiting && (g.Fate != Abandoned || g.Written) {
			w.written = append(w.written, g.Shapes...)
		}
	}
	w.Electric.SnapshotOf = func(s sim.Shape) sim.Snapshot { return costs[s] }
	w.Electric.Seed = w.Seed
	w.instances = []*sim.Electric{sim.New(w.Electric)}
	for len(w.instances) < w.Backends {
		w.instances = append(w.instances, w.electric().Sibling())
	}

	w.authorizer = sim.NewAuthorizer(w.electric())
	if w.Backends > 0 {
		w.balancer = sim.NewBalancer(slices.Clone(w.instances)...)
		w.authorizer = sim.NewAuthorizer(w.balancer)
	}
	w.server, err = sim.Serve(w.authorizer, sim.ServerOptions{Network: w.Network, RoundTrip: w.RoundTrip, Seed: w.Seed})
	if err != nil {
		return err
	}
	url := w.server.URL
	if w.Proxy != nil {
		if url, err = w.Proxy(url); err != nil {
			return err
		}
	}
	w.crowd = sim.NewCrowd(sim.CrowdOptions{URL: url, Network: w.Network, Seed: w.Seed, Database: w.electric().Database()}, nil)
	return nil
}

func (w *world) close() {
	if w.crowd != nil {
		w.crowd.Close()
	}
	if w.server != nil {
		w.server.Close()
	}
	for _, e := range w.instances {
		e.Stop()
	}
}

// gather brings the live clients in, and sees a write reach each of them.
func (w *world) gather() error {
	w.admit(func(g *Group) bool { return g.Start == Live })
	if len(w.members) == 0 {
		return nil
	}
	w.sleep(arrival)
	for _, g := range w.Groups {
		if g.Start == Live {
			w.electric().Write(g.Shapes...)
		}
	}
	if away := w.awaitSync(); away > 0 {
		return fmt.Errorf("%d clients were not in sync before the event: %+v", away, w.crowd.Stats())
	}
	w.sleep(settling)
	return nil
}

// admit starts the clients of some groups, each from an address of its own.
func (w *world) admit(wanted func(*Group) bool) {
	var clients []sim.Client
	for i := range w.Groups {
		g := &w.Groups[i]
		if !wanted(g) {
			continue
		}
		for n, shape := range g.Shapes {
			m := member{g, userOf(shape.Table, n)}
			for _, client := range slices.Repeat([]sim.Client{w.clientOf(g, shape)}, cmp.Or(g.Clients, 1)) {
				clients, w.members = append(clients, w.equip(client, m)), append(w.members, m)
			}
		}
	}
	// A resuming client is behind, or its first answer would come with the next write.
	for _, g := range w.Groups {
		if wanted(&g) && g.Start == Resuming {
			w.electric().Write(g.Shapes...)
		}
	}
	w.rand.Shuffle(len(clients), func(i, j int) {
		members := w.members[len(w.members)-len(clients):]
		clients[i], clients[j], members[i], members[j] = clients[j], clients[i], members[j], members[i]
	})
	w.crowd.Add(clients...)
}

// equip makes c the crowd's next client, with the habits of its group.
func (w *world) equip(c sim.Client, m member) sim.Client {
	c.Addr, c.Rate, c.Join, c.SSE = sim.Addr(len(w.members)), m.Rate, m.Join, m.SSE
	switch m.Start {
	case Live:
		c.Join = time.Duration(w.rand.Int64N(int64(arrival)))
	case Visiting:
		c.Join = time.Duration(w.rand.Int64N(int64(m.Join)))
	}
	if m.TokenLife > 0 {
		c.User, c.TokenLife = m.user, m.TokenLife
	}
	if m.Subjects {
		c.Asks, c.Header = &sim.Shape{Table: c.Table}, make(http.Header)
		c.Header.Set(sim.SubjectHeader, m.user)
	}
	return c
}

func (w *world) clientOf(g *Group, shape sim.Shape) sim.Client {
	switch {
	case g.Start == Dead:
		return sim.Client{Shape: shape, Handle: "1-1", Offset: "0_inf"}
	case g.Start == Creating, g.Start == Visiting:
		return sim.Client{Shape: shape}
	case g.Start == Joining, w.Backends > 1: // Each backend has its own handles.
		for _, e := range w.instances {
			e.SeedShape(shape)
		}
		return sim.Client{Shape: shape}
	}
	return w.electric().SeedShape(shape)
}

// write makes the scenario's steady writes, for the given time.
func (w *world) write(length time.Duration) {
	for start, made := time.Now(), 0; time.Since(start) < length && w.sleep(writeTick); {
		for ; made < int(time.Since(start).Seconds()*float64(w.Writes)); made++ {
			w.electric().Write(w.written[w.rand.IntN(len(w.written))])
		}
	}
}

// sleep reports whether the play goes on.
func (w *world) sleep(d time.Duration) bool { return pause.For(w.ctx, d) == nil }
