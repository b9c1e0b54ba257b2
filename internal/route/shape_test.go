package route

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
)

// placement returns the shard of each of n shapes.
func placement(rt *Router, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i], _ = rt.Route(request(http.MethodGet, fmt.Sprint("/v1/shape?table=todos&where=owner%3D", i)))
	}
	return names
}

func TestEveryRequestOfAShapeReachesOneShard(t *testing.T) {
	rt := newRouter(t, "shape", numbered(100)...)
	for _, shape := range []string{"/v1/shape?table=todos&where=a%3D1", "/api/todos?list=1"} {
		var got []string
		for _, r := range []*http.Request{
			request(http.MethodGet, shape+"&offset=-1"),
			request(http.MethodGet, shape+"&offset=0_0&handle=h&live=true&cursor=1&expired_handle=g"),
			request(http.MethodGet, shape+"&offset=now&subset__limit=1", "Authorization: Bearer one"),
			request(http.MethodPost, shape+"&offset=now", "Authorization: Bearer renewed", "Cookie: a=b"),
			request(http.MethodDelete, shape),
		} {
			got = append(got, serve(rt, r).Body.String())
		}
		if len(slices.Compact(got)) != 1 {
			t.Errorf("the requests of %s reached %q", shape, got)
		}
	}
}

func TestKeyHeadersSpreadOneURL(t *testing.T) {
	rt, reached := newRouter(t, "shape", "a", "b", "c"), map[string]bool{}
	for _, tenant := range numbered(30) {
		reached[serve(rt, request(http.MethodGet, "/api/todos", "X-Tenant: "+tenant)).Body.String()] = true
	}
	if len(reached) != 3 {
		t.Errorf("30 tenants reached %v, want all three shards", reached)
	}
}

func TestAddedShardTakesOnlyItsOwnPart(t *testing.T) {
	const shapes = 10_000
	before := placement(newRouter(t, "shape", "a", "b", "c", "d"), shapes)
	after := placement(newRouter(t, "shape", "d", "new", "c", "b", "a"), shapes)
	counts := map[string]int{}
	for i, name := range after {
		counts[name]++
		if name != before[i] && name != "new" {
			t.Fatalf("shape %d moved from %s to %s", i, before[i], name)
		}
	}
	for _, name := range []string{"a", "b", "c", "d", "new"} {
		if n := counts[name]; n < 1800 || n > 2200 {
			t.Errorf("%s has %d of %d shapes, want about a fifth", name, n, shapes)
		}
	}
}

// Replicas of two versions run side by side in an upgrade, and must agree.
func TestPlacementIsThatOfEarlierReleases(t *testing.T) {
	const want = "cbbaaaccabacccabbaacaacb"
	if got := strings.Join(placement(newRouter(t, "shape", "a", "b", "c"), 24), ""); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
