package e2e

import (
	"io"
	"log"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// Electric's client gives up for good if it is sent back to an instance that it has
// left. Here new connections reach a second instance, while those to the first live
// on until they have had their 50 requests.
func TestElectricsOwnClientSurvivesTwoOverlappingInstances(t *testing.T) {
	const writes = 70
	tables := sim.Tables(50)
	follow := node(t, "follow.js")
	s := newStack(t, sim.Options{Snapshot: sim.Snapshot{Time: 20 * time.Millisecond}})
	front, refetches := countConflicts(t, s.gate.URL)
	follow.Args = slices.Concat(follow.Args, []string{front, "", "poll"}, tables)
	copies := &replica{t: t, rows: make(map[string][]row)}
	background(t, follow, copies.apply)
	s.awaitParked(len(tables))

	first, second := s.electric, s.electric.Sibling()
	defer first.Stop()
	random := rand.New(rand.NewPCG(1, 1))
	for i := range writes * len(tables) {
		// By now the connections differ in age, so they are replaced one by one.
		if i == 20*len(tables) {
			s.server.Redirect(second)
		}
		first.Change(tables[random.IntN(len(tables))])
		time.Sleep(time.Millisecond)
	}
	first.Stop()

	for _, table := range tables {
		shape := sim.Shape{Table: table}
		must(t, second.Await(patience(t), func(sim.Stats) bool { return second.Ready(table) }))
		copies.await(second.SeedShapes(shape), len(second.Rows(shape)))
	}
	expectWithin(t, "refetches", int(refetches.Load()), len(tables), len(tables)*13/10)
}

// countConflicts relays requests to base, and counts the 409s that come back.
func countConflicts(t *testing.T, base string) (relay string, conflicts *atomic.Int64) {
	target, err := url.Parse(base)
	must(t, err)
	conflicts = new(atomic.Int64)
	transport := &http.Transport{MaxIdleConnsPerHost: math.MaxInt}
	server := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: transport,
		ErrorLog:  log.New(io.Discard, "", 0), // It would report every poll that is open at the end.
		ModifyResponse: func(res *http.Response) error {
			if res.StatusCode == http.StatusConflict {
				conflicts.Add(1)
			}
			return nil
		},
	})
	t.Cleanup(transport.CloseIdleConnections)
	t.Cleanup(server.Close)
	return server.URL, conflicts
}
