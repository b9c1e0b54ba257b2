package collapse_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/collapse"
	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/middleware"
)

// A subscription is the requests by which one client has come to the tip of table t.
type subscription struct{ snapshot, tail, poll *client }

func (r *rig) subscribe(headers ...string) (s subscription) {
	s.snapshot = r.get(snapshot, headers...)
	s.tail = r.get(s.snapshot.onward(), headers...)
	s.poll = r.start(s.tail.onward()+"&live=true", headers...)
	return s
}

func TestTheNewcomersOfOneSecondCostTheUpstreamOneRequest(t *testing.T) {
	bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
		e, _ := r.electric(sim.Options{Snapshot: sim.Snapshot{Bytes: 300_000}})
		first := r.subscribe()
		equal(t, "Cache-Status", first.snapshot.field("Cache-Status"), "gatekeeper; fwd=miss; stored")
		time.Sleep(15 * time.Second)
		e.ResetStats()
		second := r.subscribe("Cf-Ray: 1")
		time.Sleep(time.Second - 1)
		r.subscribe()
		equal(t, "upstream requests", e.Stats().Requests, 1)
		equal(t, "the snapshot is a hit, and right", second.snapshot.hit() && second.snapshot.body() == first.snapshot.body(), true)
		equal(t, "the tail is a hit, and right", second.tail.hit() && second.tail.body() == first.tail.body(), true)
		stats := r.Stats()
		equal(t, "hits", stats.Hits, 4)
		equal(t, "bytes saved", int(stats.SavedBytes), 2*len(first.snapshot.body()+first.tail.body()))
	})
}

func TestATailFromOneClientsOwnOffsetIsKeptOnceAnotherWantsIt(t *testing.T) {
	bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
		e, _ := r.electric(sim.Options{})
		s := r.subscribe()
		e.Change("t")
		resume := s.poll.onward()
		e.Change("t")
		r.start(r.get(resume+"&live=true").onward() + "&live=true")
		r.get(s.snapshot.onward())
		for _, want := range []string{"fwd=miss", "fwd=miss; stored", "hit"} {
			equal(t, "Cache-Status", r.get(resume).field("Cache-Status"), "gatekeeper; "+want)
		}
	})
}

func TestIfNoneMatchIsAnsweredFromMemory(t *testing.T) {
	bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
		r.electric(sim.Options{})
		tag := r.get(snapshot).field("Etag")
		for tags, want := range map[string]int{tag: 304, `"a", W/` + tag: 304, "*": 304, `"a"`: 200} {
			c := r.get(snapshot, "If-None-Match: "+tags)
			equal(t, "status for "+tags, c.Code, want)
			equal(t, "a hit, with its tag", c.hit() && c.field("Etag") == tag, true)
			equal(t, "has a body", c.body() != "", want == http.StatusOK)
		}
	})
}

func TestWhenAKeptAnswerIsGiven(t *testing.T) {
	type world struct {
		*rig
		subscription
		e    *sim.Electric
		gate *middleware.Gate
	}
	hangUp := func(after time.Duration) func(world) {
		return func(w world) { w.poll.hangUp(); time.Sleep(after) }
	}
	tests := []struct {
		name           string
		event          func(world)
		snapshot, tail bool
	}{
		{"a poll is parked, and has been for under a second", func(world) { time.Sleep(time.Second - 1) }, true, true},
		{"a poll is parked, and vouches for nothing", func(world) { time.Sleep(time.Second) }, true, false},
		{"no poll, for long", hangUp(4 * time.Minute), true, false},
		{"the headers allow no more", func(w world) {
			for range 60 {
				time.Sleep(time.Minute)
				w.get(w.snapshot.onward())
			}
		}, false, true},
		{"a write has moved the tip", func(w world) {
			w.e.Change("t")
			w.start(w.poll.onward() + "&live=true")
		}, true, false},
		{"a rotation", func(w world) { w.e.Rotate("t") }, false, false},
		{"a removal", func(w world) { w.e.Drop("t") }, false, false},
		{"a returning client's old handle", func(w world) { w.get("/v1/shape?table=t&offset=0_0&handle=old") }, true, true},
		{"a DELETE", func(w world) {
			hangUp(0)(w)
			w.send(http.MethodDelete, "/v1/shape?table=t").body()
		}, false, false},
		{"a DELETE by handle", func(w world) {
			hangUp(0)(w)
			w.send(http.MethodDelete, "/v1/shape?handle="+w.snapshot.field("Electric-Handle")).body()
		}, false, false},
		{"a DELETE in another spelling", func(w world) {
			hangUp(0)(w)
			w.send(http.MethodDelete, "/v1/shape?table=public.t").body()
		}, false, false},
		{"a DELETE of another shape", func(w world) {
			w.e.Seed("u")
			w.send(http.MethodDelete, "/v1/shape?table=u").body()
		}, true, false},
		{"an epoch", func(w world) {
			hangUp(0)(w)
			w.gate.StartEpoch(middleware.CauseSurprises)
		}, false, false},
	}
	for _, tt := range tests {
		for _, ofTail := range []bool{false, true} {
			bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
				w := world{rig: r}
				w.e, w.gate = r.electric(sim.Options{AllowDelete: true})
				w.subscription = r.subscribe()
				tt.event(w)
				synctest.Wait()
				if ofTail {
					equal(t, tt.name+": the tail is a hit", r.get(w.snapshot.onward()).hit(), tt.tail)
				} else {
					equal(t, tt.name+": the snapshot is a hit", r.get(snapshot).hit(), tt.snapshot)
				}
			})
		}
	}
}

func TestWhichRequestsGetNoKeptAnswer(t *testing.T) {
	bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
		r.electric(sim.Options{})
		s := r.subscribe()
		handle := s.snapshot.field("Electric-Handle")
		for _, request := range [][]string{
			{snapshot, "Authorization: a"},
			{snapshot, "Cookie: a"},
			{snapshot, "Cache-Control: no-cache"},
			{snapshot + "&expired_handle=" + handle},
			{snapshot + "&handle=newer"},
			{"/v1/shape?table=t&offset=now"},
			{s.snapshot.onward() + "&cursor=1"}, // a forced refresh
			{s.tail.onward()},                   // its answer does not advance
		} {
			r.get(request[0], request[1:]...)
			equal(t, fmt.Sprint(request, " is a hit"), r.get(request[0], request[1:]...).hit(), false)
		}
		equal(t, "a plain request is a hit", r.get(snapshot).hit(), true)
	})
}

func TestNothingIsKeptWithoutACacheOrInADryRun(t *testing.T) {
	for size, dryRun := range map[int64]bool{collapse.NoCache: false, 0: true} {
		bubble(t, collapse.Options{CacheSize: size}, nil, func(t *testing.T, r *rig) {
			e := sim.New(sim.Options{})
			defer e.Stop()
			r.gated(middleware.Options{DryRun: dryRun}, e)
			r.subscribe().poll.hangUp()
			equal(t, "entries", r.Stats().Entries, 0)
		})
	}
}

func TestARevokedSecretEndsItsHitsWhileOthersPoll(t *testing.T) {
	bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
		e := sim.New(sim.Options{})
		defer e.Stop()
		var revoked atomic.Bool
		r.gated(middleware.Options{}, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if req.Header.Get("X-Token") == "old" && revoked.Load() {
				time.Sleep(time.Second)
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			e.ServeHTTP(w, req)
		}))
		r.subscribe("X-Token: old")
		r.subscribe("X-Token: new")
		equal(t, "a hit while it is good", r.get(snapshot, "X-Token: old").hit(), true)
		revoked.Store(true)
		time.Sleep(time.Second)
		equal(t, "status, with a poll in flight", r.get(snapshot, "X-Token: old").Code, http.StatusUnauthorized)
		equal(t, "the other's is a hit", r.get(snapshot, "X-Token: new").hit(), true)
	})
}

func TestARefusedDeleteEndsNothing(t *testing.T) {
	bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
		e := sim.New(sim.Options{})
		defer e.Stop()
		r.handler = r.Handler(e)
		r.get(snapshot)
		r.send(http.MethodDelete, snapshot).body()
		equal(t, "a hit", r.get(snapshot).hit(), true)
	})
}

func TestAReadOnlyInstanceGivesItsOwnTails(t *testing.T) {
	bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
		e := sim.New(sim.Options{})
		defer e.Stop()
		go r.gated(middleware.Options{Health: e}, e).Watch(t.Context())
		s := r.subscribe()
		e.SetHealth(sim.Waiting)
		time.Sleep(3 * time.Second)
		e.Change("t") // the parked poll does not hear of it
		equal(t, "the tail has the write", strings.Contains(r.get(s.snapshot.onward()).body(), "insert"), true)
	})
}

func TestASlowPollerCatchesUpFromMemory(t *testing.T) {
	bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
		e, _ := r.electric(sim.Options{})
		s := r.subscribe()
		r.subscribe()
		e.Change("t")
		r.start(s.poll.onward() + "&live=true")
		cursor := s.poll.field("Electric-Cursor")
		late := r.get(s.tail.onward() + "&live=true&cursor=" + cursor)
		equal(t, "a hit, and right", late.hit() && late.body() == s.poll.body(), true)
		equal(t, "its own cursor came back", late.field("Electric-Cursor") == cursor, false)
	})
}

func TestNobodyIsGivenTheHandleThatItHasDropped(t *testing.T) {
	answer := func(w http.ResponseWriter, call int32) {
		w.Header().Set("Electric-Handle", fmt.Sprint("h", call))
		public(w, call)
	}
	bubble(t, collapse.Options{}, answer, func(t *testing.T, r *rig) {
		r.start(snapshot)
		other, dropped := r.start(snapshot+"&expired_handle=h0"), r.start(snapshot+"&expired_handle=h1")
		equal(t, "handles", other.field("Electric-Handle")+dropped.field("Electric-Handle"), "h1h2")
	})
}

func TestA409IsShared(t *testing.T) {
	answer := func(w http.ResponseWriter, call int32) {
		w.Header().Set("Cache-Control", "public, max-age=1, must-revalidate")
		w.WriteHeader(http.StatusConflict)
		fmt.Fprint(w, call)
	}
	bubble(t, collapse.Options{}, answer, func(t *testing.T, r *rig) {
		const stale = "/v1/shape?table=t&offset=0_0&handle=h"
		a, b := r.start(stale), r.start(stale)
		equal(t, "the 409s", fmt.Sprint(a.body(), b.body(), b.Code), "11409")
	})
}

func TestAPausedGateGivesNothingFromMemory(t *testing.T) {
	bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
		e, gate := r.electric(sim.Options{})
		s := r.subscribe()
		gate.Pause()
		e.Change("t")
		r.start(s.poll.onward() + "&live=true")
		time.Sleep(30 * time.Second)
		for _, c := range []*client{r.start(snapshot), r.start(s.snapshot.onward())} {
			c.body()
			equal(t, "status and time", fmt.Sprint(c.Code, c.took), fmt.Sprint(http.StatusServiceUnavailable, gate.Limits().MaxWait))
		}
	})
}

// A shape stands for an upstream with one finished page, and a tail after it.
type shape struct {
	handle, schema, tail string
	queries              []url.Values
}

func (s *shape) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	query, h := req.URL.Query(), w.Header()
	s.queries = append(s.queries, query)
	h.Set("Cache-Control", "public, max-age=60")
	h.Set("Electric-Handle", s.handle)
	h.Set("Electric-Schema", s.schema)
	if query.Get("offset") == "-1" {
		h.Set("Electric-Offset", "0_0")
		fmt.Fprint(w, s.handle, " ", s.schema)
		return
	}
	h.Set("Electric-Offset", "1_0")
	h.Set("Electric-Up-To-Date", "")
	fmt.Fprint(w, s.tail)
}

func TestAPageIsGivenOnlyUnderTheHandleAndSchemaOfToday(t *testing.T) {
	for want, change := range map[string]func(*shape){
		"h a": func(*shape) {},
		"h b": func(s *shape) { s.schema = "b" },
		"i a": func(s *shape) { s.handle = "i" },
	} {
		bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
			s := &shape{handle: "h", schema: "a"}
			r.handler = r.Handler(s)
			r.get(snapshot)
			change(s)
			time.Sleep(time.Second)
			c := r.get(snapshot)
			equal(t, "body", c.body(), want)
			equal(t, want+": a hit", c.hit(), want == "h a")
		})
	}
}

func TestAConfirmationIsCheapAndPassesEveryCache(t *testing.T) {
	for offset, tail := range map[string]string{"0_0": "short", "now": strings.Repeat("long", 20_000)} {
		bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
			s := &shape{handle: "h", schema: "a", tail: tail}
			r.handler = r.Handler(sim.Delay(s, 50*time.Millisecond))
			r.get(r.get(snapshot).onward())
			busters := map[string]bool{"": true, "own": true}
			for range 2 {
				s.queries = nil
				time.Sleep(time.Second)
				for _, c := range []*client{r.start(snapshot + "&cache-buster=own"), r.start(snapshot), r.start(snapshot)} {
					equal(t, "a hit after a round trip", c.hit() && c.took == 50*time.Millisecond, true)
				}
				equal(t, "requests", len(s.queries), 1)
				equal(t, "its position", s.queries[0].Get("handle")+" "+s.queries[0].Get("offset"), "h "+offset)
				equal(t, "its cache-buster is old", busters[s.queries[0].Get("cache-buster")], false)
				busters[s.queries[0].Get("cache-buster")] = true
			}
		})
	}
}

func TestALateFollowerOfADownloadShowsItsCredentials(t *testing.T) {
	bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
		var revoked atomic.Bool
		r.handler = r.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if revoked.Load() {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			chunk(w, "first")
			time.Sleep(4 * time.Second)
			chunk(w, " last")
		}))
		r.start(snapshot)
		early := r.start(snapshot)
		revoked.Store(true)
		time.Sleep(time.Second)
		equal(t, "the late one's status", r.get(snapshot).Code, http.StatusUnauthorized)
		equal(t, "the early one's body", early.body(), "first last")
	})
}

func TestACatchUpIsNotSharedWithWhoeverComesASecondLater(t *testing.T) {
	bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
		r.handler = r.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			call := r.calls.Add(1)
			time.Sleep(4 * time.Second)
			w.Header().Set("Electric-Handle", "h")
			w.Header().Set("Electric-Up-To-Date", "")
			public(w, call)
		}))
		const catchUp = "/v1/shape?table=t&offset=0_0&handle=h"
		r.start(catchUp)
		time.Sleep(time.Second - 1)
		early := r.start(catchUp)
		time.Sleep(time.Nanosecond)
		late := r.get(catchUp)
		equal(t, "bodies, and the late one's time", fmt.Sprint(early.body(), late.body(), late.took), "call 1call 24s")
	})
}

func TestACacheBusterGetsNoTailThatACacheFurtherInMayHaveGiven(t *testing.T) {
	bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
		r.handler = r.Handler(&shape{handle: "h", schema: "a"})
		tail := r.get(snapshot).onward()
		r.get(tail)
		for _, want := range []bool{false, true} {
			equal(t, "a hit", r.get(tail+"&cache-buster="+fmt.Sprint(want)).hit(), want)
		}
	})
}
