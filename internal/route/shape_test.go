package route

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/gatekeeper/gatekeeper/protocol"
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

func TestRequestWithNothingToLeaveOutKeepsItsShard(t *testing.T) {
	rt := newRouter(t, "shape", numbered(100)...)
	for target, want := range map[string]string{
		"/v1/shape?table=todos": "s81",
		"/v1/shape?table=todos&offset=0_0&handle=h&live=true&cursor=1&secret=s&cache-buster=2": "s81",
		"/v1/shape?table=public.todos":                               "s96",
		"/v1/shape?table=todos&where=":                               "s70",
		"/v1/shape?table=todos&replica=default":                      "s50",
		"/v1/shape?where=a%3D%241&params%5B1%5D=x+y&%74able=todos":   "s37",
		"/v1/shape?table=todos&params[2]=b&params[1]=a&where=a;b%zz": "s43",
		"/v1/shape?table=a&table=todos":                              "s41",
		"/v1/shape?columns=id,a&experimental_compaction=true&log=changes_only&queryable_columns=id&replica=full&source_id=7&table=todos": "s17",
		"/v1/shape?table=todos&subset__where=a&subset[limit]=1&live_sse=true&api_secret=s":                                               "s81",
		"/api/shape?table=todos":   "s35",
		"/api/todos?list=1":        "s93",
		"/api/todos?list=1&table=": "s14",
		"/v1/shape?handle=h":       "s71",
	} {
		if got := serve(rt, request(http.MethodGet, target)).Body.String(); got != want {
			t.Errorf("%s reached %s, want %s", target, got, want)
		}
	}
}

func TestParameterThatElectricIgnoresMovesNoClient(t *testing.T) {
	rt := newRouter(t, "shape", numbered(100)...)
	for _, shape := range []string{"table=todos", "table=todos&where=", "params%5B1%5D=7&table=todos&where=a%3D%241"} {
		for _, headers := range [][]string{nil, {"X-Tenant: a", "Cookie: b"}} {
			want := serve(rt, request(http.MethodGet, "/v1/shape?"+shape, headers...)).Body.String()
			for _, ignored := range []string{"_=1", "_=2", "t=", "t", "=1", "a[b]=1", "%zz=%zz", "Table=a", "wherever=1", "subset=1", "t=1;where=a"} {
				for _, r := range []*http.Request{
					request(http.MethodGet, "/v1/shape?"+ignored+"&"+shape+"&offset=-1", headers...),
					request(http.MethodHead, "/v1/shape?"+shape+"&offset=0_0&handle=h&live=true&"+ignored, headers...),
					request(http.MethodGet, "/v1/shape?"+shape+"&subset__limit=1&"+ignored, headers...),
					request(http.MethodPost, "/v1/shape?"+shape+"&"+ignored, headers...),
					request(http.MethodDelete, "/v1/shape?"+shape+"&"+ignored, headers...),
				} {
					sent := r.URL.String()
					if got := serve(rt, r).Body.String(); got != want || r.URL.String() != sent {
						t.Errorf("%s %s reached %s as %s, want %s and no change", r.Method, sent, got, r.URL, want)
					}
				}
			}
		}
	}
}

func TestParameterSpreadsRequestsOnlyIfItMayChooseTheResource(t *testing.T) {
	for _, c := range []struct {
		name     string
		protocol protocol.Protocol
		query    string
		spreads  bool
	}{
		{"a defining one beside an unknown one", protocol.Electric(), "table=a&x=1&params%5b1%5d=", true},
		{"no table", protocol.Electric(), "list=", true},
		{"an empty table", protocol.Electric(), "table=a&table=&list=", true},
		{"generic", protocol.Generic("t"), "table=a&list=", true},
		{"generic, and ignored", protocol.Generic("t"), "table=a&t=", false},
		{"a stream", protocol.DurableStreams(), "table=a&list=", true},
		{"a stream's cursor", protocol.DurableStreams(), "cursor=", false},
	} {
		opts := newRouter(t, "shape", "a", "b", "c").opts
		opts.Protocol = c.protocol
		table, reached := newShapeTable(opts), map[string]bool{}
		for _, value := range numbered(30) {
			reached[table.shardOf(request(http.MethodGet, "/v1/shape?"+c.query+value)).Name] = true
		}
		if got := len(reached) > 1; got != c.spreads {
			t.Errorf("%s: 30 values reached %v, want spread = %t", c.name, reached, c.spreads)
		}
	}
}

// Warming asks for a shape by its recorded definition.
func FuzzDefinitionReachesTheShardOfItsClients(f *testing.F) {
	for _, query := range []string{
		"table=a&_=1&offset=-1", "where=&x&table=a", "table=a&%77here[%zz=1&x", "params%5b2]=b&x=1&table=a&params[1]=a+b",
		"table=a&experimental_compaction=true&x", "table=a&offset[]=1", "table=+&x", "table=a&table%255B=b&params%%5B=c",
	} {
		f.Add(query)
	}
	rt := newRouter(f, "shape", numbered(100)...)
	read := func(query string) *http.Request {
		return &http.Request{Method: http.MethodGet, URL: &url.URL{Path: "/v1/shape", RawQuery: query}}
	}
	f.Fuzz(func(t *testing.T, query string) {
		definition, ok := protocol.ElectricDefinition(read(query))
		if !ok || protocol.Electric().Identify(read(query)).Table == "" {
			return
		}
		got, _ := rt.Route(read(definition + "&offset=-1&secret=s"))
		if want, _ := rt.Route(read(query)); got != want {
			t.Errorf("%q reached %s, want %s as for %q", definition, got, want, query)
		}
	})
}

func TestPlainRequestIsRoutedWithoutBeingCopied(t *testing.T) {
	table := newShapeTable(Options{Protocol: protocol.Electric(), Shards: []Shard{{Name: "a"}}})
	r := request(http.MethodGet, "/v1/shape?cache-buster=1&cursor=1&expired_handle=g&handle=h&live=true&offset=0_0&params%5B1%5D=7&secret=s&table=a&where=b")
	got := testing.AllocsPerRun(10, func() { table.shardOf(r) })
	if want := testing.AllocsPerRun(10, func() { table.protocol.Identify(r) }); got > want {
		t.Errorf("got %v allocations, want the %v of identifying it", got, want)
	}
}
