package herd

import (
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/gatekeeper/gatekeeper/bench/internal/peer"
	"github.com/gatekeeper/gatekeeper/collapse"
	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/proxy"
)

func TestCutReadIsNotAnsweredFromTheCache(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	electric := sim.New(sim.Options{})
	server, err := sim.Listen(electric)
	check(err)
	defer server.Close()
	target, err := url.Parse(server.URL)
	check(err)
	upstream, err := proxy.New(proxy.Options{Upstream: target})
	check(err)
	defer upstream.Close()
	collapser, err := collapse.New(collapse.Options{})
	check(err)
	front := httptest.NewServer(collapser.Handler(upstream))
	defer front.Close()

	// This client leaves the shape's snapshot in the cache.
	crowd := sim.NewCrowd(sim.CrowdOptions{URL: front.URL}, []sim.Client{{Shape: sim.Shape{Table: "todos"}, Once: true}})
	defer crowd.Close()
	n := &newcomers{trial: &trial{
		tables: []string{"todos"}, electric: electric, crowd: crowd, proxy: &peer.Process{Addr: front.Listener.Addr().String()},
	}}
	check(n.cutOne(t.Context(), 1))
	if got := electric.Stats().Downloads; got < 2 {
		t.Errorf("the upstream sent the snapshot %d times, want it sent again", got)
	}
}
