package virtual

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/testkit/servicetest"
)

// A site is an upstream some way off, and the URL at which its clients reach it.
type site struct {
	*sim.Electric
	t       *testing.T
	network *sim.Network
	server  *sim.Server
	url     string
	added   int
}

// onSite runs f with the whole program before the upstream, or with nothing.
func onSite(t *testing.T, gated bool, roundTrip time.Duration, opts sim.Options, f func(*site)) {
	onNetwork(t, func(t *testing.T, network *sim.Network) {
		s := &site{Electric: sim.New(opts), t: t, network: network}
		s.server = serve(t, network, s.Electric, roundTrip)
		s.url = s.server.URL
		if gated {
			s.url = servicetest.Start(t, network, "UPSTREAM_URL="+s.url).URL
		}
		f(s)
	})
}

// start starts clients, each from an address of its own, and gives them that long.
func (s *site) start(given time.Duration, clients ...sim.Client) *sim.Crowd {
	clients = slices.Clone(clients)
	for i := range clients {
		s.added++
		clients[i].Addr = sim.Addr(s.added)
	}
	crowd := sim.NewCrowd(sim.CrowdOptions{URL: s.url, Network: s.network, Database: s.Database()}, clients)
	s.t.Cleanup(crowd.Close)
	time.Sleep(given)
	return crowd
}

// slowest returns the longest time to sync in a crowd, all of which must have the right rows.
func (s *site) slowest(crowd *sim.Crowd) (longest time.Duration) {
	s.t.Helper()
	for _, c := range crowd.Clients() {
		if c.Fatal != nil || !slices.Equal(c.Rows, s.Rows(c.Shape)) {
			s.t.Fatalf("a client of %v (error %v) has %d rows, want %d", c.Shape, c.Fatal, len(c.Rows), len(s.Rows(c.Shape)))
		}
		longest = max(longest, c.Took, c.Behind)
	}
	return longest
}

func forEachDistance(t *testing.T, f func(t *testing.T, roundTrip time.Duration)) {
	for _, roundTrip := range distances {
		t.Run(roundTrip.String(), func(t *testing.T) {
			t.Parallel()
			f(t, roundTrip)
		})
	}
}

func many(n int, c sim.Client) []sim.Client { return slices.Repeat([]sim.Client{c}, n) }

func TestALostPollMakesNobodyMoreThanHalfAMinuteLate(t *testing.T) {
	forEachDistance(t, func(t *testing.T, roundTrip time.Duration) {
		for _, clients := range []int{1, 50} {
			onSite(t, true, roundTrip, sim.Options{}, func(s *site) {
				client := sim.Client{Shape: sim.Shape{Table: "t"}}
				s.Strike(client.Shape, sim.LostPoll)
				live := s.start(2*time.Second, many(clients, client)...)
				s.Write(client.Shape)
				time.Sleep(2 * time.Second)
				client.Once = true
				atMost(s.t, "a newcomer's first sync", s.slowest(s.start(2*time.Second, client)), 5*roundTrip)
				time.Sleep(time.Minute)
				s.t.Log(clients, "clients are late by", s.slowest(live))
				atMost(s.t, "the latest client", s.slowest(live), lostPollLimit)
				atMost(s.t, "errors", live.Stats().Errors, 0)
			})
		}
	})
}

func TestNewcomersGetPastAStalledDownload(t *testing.T) {
	forEachDistance(t, func(t *testing.T, roundTrip time.Duration) {
		for _, mishap := range []sim.Mishap{sim.StalledBody, sim.LostRequest} {
			onSite(t, true, roundTrip, sim.Options{Snapshot: sim.Snapshot{Time: time.Second, Bytes: 200 << 10}}, func(s *site) {
				client := sim.Client{Shape: sim.Shape{Table: "t"}}
				s.Strike(client.Shape, mishap)
				s.start(time.Millisecond, client)
				newcomers := many(20, client)
				for i := range newcomers {
					newcomers[i].Join = time.Duration(i) * time.Second / 2
				}
				took := s.slowest(s.start(time.Minute, newcomers...))
				s.t.Log("the slowest newcomer took", took)
				atMost(s.t, "the slowest newcomer", took, 10*time.Second)
			})
		}
	})
}

func TestOneSlowTableHoldsUpNoOther(t *testing.T) {
	const slow = 10 * time.Second
	tests := map[string]struct {
		shapes int
		opts   sim.Options
		edit   func(*sim.Client)
	}{
		"reads":      {shapes: 64, edit: func(c *sim.Client) { *c = sim.Client{Shape: c.Shape} }},
		"many reads": {shapes: sized(1000, 200), edit: func(c *sim.Client) { *c = sim.Client{Shape: c.Shape} }},
		"probes too": {shapes: 200, edit: func(*sim.Client) {}, opts: sim.Options{OnRequest: func(r *http.Request) {
			if strings.Contains(r.URL.RawQuery, "table=slow") && r.Header.Get("Via") != "" {
				_ = pause.For(r.Context(), slow) // a request that is called off ends anyway
			}
		}}},
		"subsets":      {shapes: 64, edit: func(c *sim.Client) { c.Subsets = time.Millisecond }},
		"past the end": {shapes: 64, edit: func(c *sim.Client) { c.Offset = "999999_0" }},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			forEachDistance(t, func(t *testing.T, roundTrip time.Duration) {
				others := func(gated bool) (took time.Duration) {
					onSite(t, gated, roundTrip, tt.opts, func(s *site) {
						culprits, bystanders := s.SeedShapes(sim.Shapes("slow", tt.shapes)...), sim.Newcomers(sim.Shapes("quick", 20)...)
						s.start(10*time.Second, slices.Concat(culprits, bystanders)...).Close() // the gate comes to know the shapes
						for i := range culprits {
							tt.edit(&culprits[i])
							culprits[i].Header = http.Header{"Via": {"slow"}}
						}
						s.SlowReads("slow", slow)
						s.start(2*time.Millisecond, culprits...)
						for i := range bystanders {
							bystanders[i].Join = time.Duration(i) * slow / 20
						}
						took = s.slowest(s.start(2*slow, bystanders...))
					})
					return took
				}
				direct, gated := others(false), others(true)
				t.Log("another table's slowest sync took", gated, "and with no gate", direct)
				atMost(t, "another table's slowest sync", gated, direct+max(10*roundTrip, 250*time.Millisecond))
			})
		})
	}
}

func TestSlowReadersOfSubsetsHoldUpNoOtherSubset(t *testing.T) {
	skipUnderRace(t)
	costs := sim.Options{SnapshotOf: func(s sim.Shape) sim.Snapshot {
		if s.Table == "large" {
			return sim.Snapshot{SubsetBytes: 1 << 20}
		}
		return sim.Snapshot{}
	}}
	forEachDistance(t, func(t *testing.T, roundTrip time.Duration) {
		other := func(gated bool) (took time.Duration) {
			onSite(t, gated, roundTrip, costs, func(s *site) {
				readers := s.SeedShapes(sim.Shapes("large", 70)...)
				for i := range readers {
					readers[i].Subsets, readers[i].Rate = time.Second, 20<<10
				}
				s.start(5*time.Second, readers...)
				small := s.Seed("small")[0]
				small.Subsets = time.Second
				crowd := s.start(30*time.Second, small)
				took = crowd.Clients()[0].SlowestSubset
				if crowd.Stats().Subsets < 10 {
					s.t.Errorf("only %d subsets were answered", crowd.Stats().Subsets)
				}
			})
			return took
		}
		direct, gated := other(false), other(true)
		t.Log("another subset took", gated, "and with no gate", direct)
		atMost(t, "another subset", gated, direct+max(10*roundTrip, 250*time.Millisecond))
	})
}

func TestNoPollStaysOnAShapeThatAStartHasDropped(t *testing.T) {
	forEachDistance(t, func(t *testing.T, roundTrip time.Duration) {
		for _, outage := range []time.Duration{0, time.Second} {
			onSite(t, true, roundTrip, sim.Options{Startup: 300*time.Millisecond + 4*roundTrip}, func(s *site) {
				shapes := sim.Shapes("t", 40)
				crowd := s.start(5*time.Second, sim.Newcomers(shapes...)...)
				must(s.t, s.server.Restart(outage, sim.SlotLost))
				time.Sleep(300*time.Millisecond + 4*roundTrip)
				crowd.Mark()
				s.Write(shapes...)
				time.Sleep(time.Minute)
				atMost(s.t, "the last client's time to sync", s.slowest(crowd), time.Second+20*roundTrip)
			})
		}
	})
}

func TestThoseWhoJoinAHangingSnapshotStartNoMoreOfThem(t *testing.T) {
	onSite(t, true, 50*time.Millisecond, sim.Options{Snapshot: sim.Snapshot{Hang: true}}, func(s *site) {
		with := func(handle string) (clients []sim.Client) {
			for _, shape := range sim.Shapes("t", 16) {
				clients = append(clients, sim.Client{Shape: shape, Handle: handle, Offset: "0_inf"})
			}
			return clients
		}
		s.start(28*time.Second, with("1-1")...)
		s.start(5*time.Second, with("2-2")...) // with the same handle they would share the others' requests
		atMost(s.t, "snapshots in the second round", s.Stats().Pending, 8)
	})
}
