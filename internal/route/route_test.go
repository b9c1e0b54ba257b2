package route

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/gatekeeper/gatekeeper/protocol"
)

const (
	trustedPeer = "10.0.0.1:1234"
	otherPeer   = "192.0.2.1:1234"
)

// newRouter returns a router to shards that answer with their names. One called
// "down" is down.
func newRouter(tb testing.TB, rule string, names ...string) *Router {
	tb.Helper()
	opts := Options{
		TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")},
		Protocol:       protocol.Electric(),
		KeyHeaders:     []string{"x-tenant", "authorization"},
	}
	if err := opts.Rule.UnmarshalText([]byte(rule)); err != nil {
		tb.Fatal(err)
	}
	for _, name := range names {
		opts.Shards = append(opts.Shards, Shard{
			Name:    name,
			Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, name) }),
			Up:      func() bool { return name != "down" },
		})
	}
	rt, err := New(opts)
	if err != nil {
		tb.Fatal(err)
	}
	return rt
}

// request makes one from a trusted peer. Each header is "Name: value".
func request(method, target string, headers ...string) *http.Request {
	r := httptest.NewRequest(method, target, nil)
	r.RemoteAddr = trustedPeer
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Add(name, value)
	}
	return r
}

func serve(rt *Router, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	rt.ServeHTTP(w, r)
	return w
}

func TestRequestReachesTheShardThatItNames(t *testing.T) {
	for _, c := range []struct {
		rule, target string
		headers      []string
		want         string
	}{
		{"header:x-shard", "/", []string{"X-Shard: us"}, "us"},
		{"header:x-shard", "/", []string{"X-Shard: US"}, "us"},
		{"header:x-shard", "/", []string{"X-Shard: eu", "X-Shard: us"}, "us"},
		{"header:x-shard", "/", []string{"X-Shard: eu, us"}, "us"},
		{"header:x-shard", "/", []string{"X-Shard: down"}, "down"},
		{"param:db", "/?table=t&db=us&dbx=eu", nil, "us"},
		{"param:db", "/?%64b=%55s", nil, "us"},
		{"param:db", "/?db=us&&db=us", nil, "us"},
		{"param:db", "/?where=a;db=eu&x=%zz&db=us", nil, "us"},
		{"host", "http://US.example.com:8080/", nil, "us"},
		{"host", "http://us/", nil, "us"},
		{"host", "http://eu.example.com/", nil, "eu"},
		{"host", "http://EU.example.org.:443/", nil, "eu.example.org"},
	} {
		rt := newRouter(t, c.rule, "down", "eu", "us", "eu.example.org")
		r := request(http.MethodGet, c.target, c.headers...)
		named, err := rt.Route(r)
		if got := serve(rt, r).Body.String(); got != c.want || named != c.want {
			t.Errorf("by %s, %s %q reached %q and was said to reach %q (%v), want %q", c.rule, c.target, c.headers, got, named, err, c.want)
		}
	}
}

func TestRequestForNoKnownShardIsToldWhy(t *testing.T) {
	for _, c := range []struct {
		rule, target, header, peer string
		status                     int
		why                        Reason
		message                    string
	}{
		{"header:x-shard", "/", "", "", 400, Missing, "must name its shard in the header X-Shard"},
		{"header:x-shard", "/", "X-Shard: berlin,", "", 400, Missing, "must name its shard"},
		{"header:x-shard", "/", "X-Shard: hunter2", "", 404, Unknown, "the header X-Shard names no known shard"},
		{"header:x-shard", "/", "X-Shard: berlin", otherPeer, 403, Untrusted, "only from a trusted proxy"},
		{"header:x-shard", "/", "X-Shard: hunter2", otherPeer, 403, Untrusted, "only from a trusted proxy"},
		{"param:db", "/?table=t&DB=berlin", "", "", 400, Missing, "the parameter db"},
		{"param:db", "/?db=hunter2", "", "", 404, Unknown, "the parameter db"},
		{"param:db", "/?db=berlin&d%62=hunter2", "", "", 400, Ambiguous, "repeated with different values"},
		{"param:db", "/?db=&db=berlin", "", "", 400, Ambiguous, "repeated with different values"},
		{"host", "http://hunter2.berlin/", "", "", 404, Unknown, "the host names no known shard"},
		{"host", "http://[::1]:8080/", "", "", 404, Unknown, "the host"},
	} {
		rt := newRouter(t, c.rule, "berlin")
		r := request(http.MethodGet, c.target, c.header, "Origin: https://app.example")
		r.RemoteAddr = cmp.Or(c.peer, trustedPeer)
		w := serve(rt, r)
		body := w.Body.String()
		if w.Code != c.status || rt.Refused(c.why) != 1 || !strings.Contains(body, c.message) {
			t.Errorf("%+v got %d %s", c, w.Code, body)
		}
		if strings.Contains(body, "hunter2") || strings.Contains(body, "berlin") {
			t.Errorf("%s shows a value of the request or the name of a shard", body)
		}
		if h := w.Header(); h.Get("Cache-Control") != "no-store" || h.Get("Access-Control-Allow-Origin") == "" {
			t.Errorf("got the headers %v, want an answer that a page may read and no cache keeps", h)
		}
	}
}

func TestPreflightWithNoShardGoesToOneThatIsUp(t *testing.T) {
	const asks = "Access-Control-Request-Method: GET"
	for _, rule := range []string{"header:x-shard", "param:db", "host", "shape"} {
		r := request(http.MethodOptions, "/v1/shape?table=t", asks)
		r.RemoteAddr = otherPeer
		if got := serve(newRouter(t, rule, "down", "eu"), r).Body.String(); got != "eu" {
			t.Errorf("by %s, a preflight got %q, want the shard that is up", rule, got)
		}
		if got := serve(newRouter(t, rule, "down"), r).Body.String(); got != "down" {
			t.Errorf("by %s and with no shard up, a preflight got %q, want to be held by one", rule, got)
		}
	}
	rt := newRouter(t, "param:db", "eu", "us")
	if got := serve(rt, request(http.MethodOptions, "/?db=us", asks)).Body.String(); got != "us" {
		t.Errorf("a preflight that names us got %q", got)
	}
	if got := serve(rt, request(http.MethodGet, "/", asks)).Code; got != http.StatusBadRequest {
		t.Errorf("a read with a preflight's header got %d, want 400", got)
	}
}

// FuzzParam compares the router's reading of a query with net/url's, wherever
// that finds nothing wrong with it.
func FuzzParam(f *testing.F) {
	for _, query := range []string{"db=a", "a=b&%64b=c+d&db=c%20d", "db&db=", "db=a&db=b", "%=%&db=%"} {
		f.Add(query)
	}
	f.Fuzz(func(t *testing.T, query string) {
		got, agreed := param(query, "db")
		values, err := url.ParseQuery(query)
		if err != nil {
			return
		}
		if want := len(slices.Compact(values["db"])) < 2; agreed != want || agreed && got != values.Get("db") {
			t.Errorf("%q gave %q, %v; net/url finds %q", query, got, agreed, values["db"])
		}
	})
}

func FuzzRuleReadsBackAsItIsShown(f *testing.F) {
	for _, rule := range []string{"host", " Shape", "header: x-a", "param:a", "header:host", "param:a:b"} {
		f.Add(rule)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var rule, again Rule
		if rule.UnmarshalText([]byte(text)) != nil {
			return
		}
		if err := again.UnmarshalText([]byte(rule.String())); err != nil || again != rule {
			t.Errorf("%q gave %v, which reads back as %v, %v", text, rule, again, err)
		}
	})
}

func numbered(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprint("s", i)
	}
	return names
}

func BenchmarkAmong100Shards(b *testing.B) {
	for _, c := range []struct{ name, rule, extra string }{
		{"header", "header:x-shard", ""},
		{"param", "param:db", "db=s42&"},
		{"host", "host", ""},
		{"shape", "shape", ""},
		{"shape with an unknown parameter", "shape", "db=s42&"},
	} {
		b.Run(c.name, func(b *testing.B) {
			rt := newRouter(b, c.rule, numbered(100)...)
			r := request(http.MethodGet, "http://s42.example.com/v1/shape?"+c.extra+"handle=1-1700000000&offset=0_0&table=todos&where=owner%3D7", "X-Shard: s42")
			w := new(httptest.ResponseRecorder) // with no body to grow
			b.ReportAllocs()
			for b.Loop() {
				rt.ServeHTTP(w, r)
			}
		})
	}
}
