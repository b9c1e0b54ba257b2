package collapse_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/collapse"
	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/middleware"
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

func TestAShapeInUseOutlastsAFloodOfOthers(t *testing.T) {
	bubble(t, collapse.Options{}, nil, func(t *testing.T, r *rig) {
		r.handler = r.Handler(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if req.URL.Query().Has("live") {
				<-req.Context().Done()
				return
			}
			w.Header().Set("Cache-Control", "public")
			w.Header().Set("Electric-Handle", "h")
			w.Header().Set("Electric-Offset", "0_0")
			w.WriteHeader(http.StatusOK)
		}))
		r.start(poll)
		r.get(snapshot)
		flood, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, snapshot, nil) // the URL is valid
		for i := range 33_000 {
			flood.URL.RawQuery = fmt.Sprint("offset=-1&table=", i)
			r.handler.ServeHTTP(sink{}, flood)
		}
		equal(t, "entries", r.Stats().Entries, 32_768+1)
		equal(t, "a hit", r.get(snapshot).hit(), true)
	})
}
