package collapse_test

import (
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"
	"weak"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/collapse"
	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

func TestFollowersCountInTheOrder(t *testing.T) {
	for name, followers := range map[string][]string{
		"one of high priority": {"X-Priority: high"},
		"many":                 {"User-Agent: 1", "User-Agent: 2", "User-Agent: 3"},
	} {
		bubble(t, collapse.Options{IgnoreHeaders: []string{"X-Priority"}}, nil, func(t *testing.T, r *rig) {
			e := sim.New(sim.Options{Snapshot: sim.Snapshot{Time: time.Second}})
			defer e.Stop()
			limits := admission.DefaultLimits()
			limits.Initial, limits.InitialMin = 1, 1
			r.gated(middleware.Options{
				Limits: limits,
				Client: func(req *http.Request) string { return req.URL.Query().Get("where") + req.UserAgent() },
				Priority: func(req *http.Request) (admission.Priority, bool) {
					return admission.High, req.Header.Get("X-Priority") == "high"
				},
			}, e)
			for i := range 5 {
				r.start(fmt.Sprint(snapshot, "&where=", i))
			}
			last := r.start(snapshot + "&where=last")
			for _, header := range followers {
				r.start(snapshot+"&where=last", header)
			}
			last.body()
			equal(t, name+": time of the last to come", last.took, 2*time.Second)
		})
	}
}

func TestASwitchCostsEachClientOneRefetchAndEachShapeOneDownload(t *testing.T) {
	const shapes, each = 5, 20
	bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
		old := sim.New(sim.Options{Snapshot: sim.Snapshot{Time: 200 * time.Millisecond}})
		defer old.Stop()
		target := old.Sibling()
		defer target.Stop()
		gate := r.gated(middleware.Options{Health: old}, sim.Delay(old, 10*time.Millisecond))
		tables := sim.Tables(shapes)
		opts := sim.CrowdOptions{URL: "http://sync", Transport: sim.Transport(r.handler), KeepRows: true}
		crowd := sim.NewCrowd(opts, slices.Repeat(sim.Subscribers(tables...), each))
		defer crowd.Close()
		time.Sleep(time.Second)

		if err := gate.Switch(t.Context(), middleware.SwitchOptions{To: sim.Delay(target, 10*time.Millisecond)}); err != nil {
			t.Fatal(err)
		}
		old.Stop()
		crowd.Add(sim.Subscribers(tables...)...)
		time.Sleep(time.Second)
		target.Change(tables...)
		time.Sleep(time.Second)

		stats := crowd.Stats()
		equal(t, "refetches, stale answers and errors", fmt.Sprint(stats.Refetches, stats.Stale, stats.Errors), fmt.Sprint(shapes*each, 0, 0))
		equal(t, "the new instance had fewer requests than there are clients", target.Stats().Requests < shapes*each, true)
		equal(t, "its downloads, for those who moved and those who came later", target.Stats().Downloads, 2*shapes)
		equal(t, "its polls", target.Stats().Parked, shapes)
		for _, c := range crowd.Clients() {
			equal(t, "the rows are right", slices.Equal(c.Rows, target.Rows(c.Shape)), true)
		}
	})
}

func TestAKeptAnswerOutlastsAFloodOfOtherShapes(t *testing.T) {
	bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
		r.handler = r.Handler(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if req.URL.Query().Get("table") != "t" {
				w.WriteHeader(http.StatusConflict)
				return
			}
			chunk(w, "rows")
		}))
		r.get(snapshot)
		flood, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, snapshot, nil) // the URL is valid
		for i := range 33_000 {
			flood.URL.RawQuery = fmt.Sprint("offset=-1&table=", i)
			r.handler.ServeHTTP(sink{}, flood)
		}
		time.Sleep(time.Second)
		equal(t, "a hit", r.get(snapshot).hit(), true)
	})
}

func TestNothingOfAQueryOutlivesItsRequest(t *testing.T) {
	bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
		e, _ := r.electric(sim.Options{})
		var queries []weak.Pointer[byte]
		for _, position := range []string{"offset=-1", "offset=0_0&handle=old", "offset=0_0&handle=" + e.Seed("t")[0].Handle} {
			for range 2 {
				req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, snapshot, nil) // the URL is valid
				req.URL.RawQuery = "table=t&expired_handle=e&secret=" + strings.Repeat("s", 8000) + "&" + position
				queries = append(queries, weak.Make(unsafe.StringData(req.URL.RawQuery)))
				r.handler.ServeHTTP(sink{}, req)
			}
		}
		time.Sleep(10 * time.Second)
		runtime.GC()
		equal(t, "the snapshot is kept", r.Stats().Entries > 0, true)
		for i, query := range queries {
			equal(t, fmt.Sprint("query ", i, " is still in memory"), query.Value() != nil, false)
		}
	})
}

func TestNobodyFollowsARequestInTheBackground(t *testing.T) {
	bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
		_, gate := r.electric(sim.Options{})
		gate.Pause()
		inner := r.handler
		r.handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if req.UserAgent() == "warmer" {
				req = req.WithContext(middleware.Background(req.Context()))
			}
			inner.ServeHTTP(w, req)
		})
		r.start(snapshot, "User-Agent: warmer")
		c := r.get(snapshot)
		equal(t, "the client's status and time", fmt.Sprint(c.Code, c.took), fmt.Sprint(http.StatusServiceUnavailable, gate.Limits().MaxWait))
		equal(t, "Cache-Status of the gate's own answer", c.field("Cache-Status"), "")
	})
}

func TestA409IsStillSharedAfterASwitch(t *testing.T) {
	bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
		old, gate := r.electric(sim.Options{})
		target := old.Sibling()
		defer target.Stop()
		r.subscribe()
		equal(t, "error", gate.Switch(t.Context(), middleware.SwitchOptions{To: sim.Delay(target, 10*time.Millisecond)}), nil)
		tip := r.get(r.get(snapshot).onward()).onward() + "&live=true"
		var polls []*client
		for range 100 {
			polls = append(polls, r.start(tip))
		}
		time.Sleep(time.Second)
		target.ResetStats()
		target.Rotate("t")
		for _, c := range polls {
			equal(t, "status and Cache-Control", fmt.Sprint(c.field("Cache-Control"), c.Code), "no-store409")
		}
		equal(t, "further requests", target.Stats().Requests, 0)
	})
}

func TestAPollNeverJoinsOneOnTheInstanceThatASwitchHasLeft(t *testing.T) {
	stream := func(name string, wait time.Duration) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if req.URL.Query().Get("offset") == "7" {
				time.Sleep(wait)
			}
			w.Header().Set("Cache-Control", "public")
			w.Header().Set("Stream-Up-To-Date", "true")
			fmt.Fprint(w, name)
		})
	}
	bubble(t, collapse.Options{Protocol: protocol.DurableStreams()}, nil, func(t *testing.T, r *rig) {
		gate := r.gated(middleware.Options{Protocol: protocol.DurableStreams()}, stream("old", 15*time.Second))
		r.get("/s?offset=6&live=long-poll")
		parked := r.start("/s?offset=7&live=long-poll")
		equal(t, "error", gate.StartSwitch(t.Context(), middleware.SwitchOptions{To: stream("new", 0)}), nil)
		time.Sleep(2 * time.Second)
		equal(t, "bodies", r.get("/s?offset=7&live=long-poll").body()+" "+parked.body(), "new old")
		time.Sleep(time.Minute) // for the switch to end
	})
}
