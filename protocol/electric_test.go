package protocol_test

import (
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// request parses "METHOD target" or "target", with headers as name, value pairs.
func request(tb testing.TB, line string, headers ...string) *http.Request {
	method, target, ok := strings.Cut(line, " ")
	if !ok {
		method, target = http.MethodGet, line
	}
	u, err := url.ParseRequestURI(target)
	if err != nil {
		tb.Fatal(err)
	}
	r := &http.Request{Method: method, URL: u, Header: http.Header{}}
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	return r
}

func TestIsPoll(t *testing.T) {
	electric, streams := protocol.Electric(), protocol.DurableStreams()
	for _, tt := range []struct {
		protocol protocol.Protocol
		line     string
		want     bool
	}{
		{electric, "/v1/shape?table=t&live", true},
		{electric, "/v1/shape?live=true&table=deliveries&live_sse=false", true},
		{electric, "/v1/shape?table=t&where=live&alive=true", false},
		{electric, "/v1/shape?table=t&live=true&live=fals%65", false},
		{electric, "/v1/shape?table=t&live=true&live_sse=1", false},
		{electric, "/v1/shape?experimental_live_sse&table=t&live=true", false},
		{electric, "POST /v1/shape?table=t&live=true", false},
		{streams, "/s?offset=3&live=long-poll&cursor=", true},
		{streams, "/s?live=long-poll&live=sse", false},
		{protocol.Generic(), "/s?live=long-poll", false},
	} {
		if got := tt.protocol.IsPoll(request(t, tt.line)); got != tt.want {
			t.Errorf("%s: got %t, want %t", tt.line, got, tt.want)
		}
	}
}

func TestElectricIdentify(t *testing.T) {
	const shape = "/v1/shape?table=t"
	tests := map[string]protocol.Request{
		shape + "&offset=-1":                                {Fresh: true},
		shape + "&offset=-1_0&handle=h":                     {Handle: "h", Fresh: true},
		shape + "&offset=now":                               {Fresh: true, Tentative: true},
		shape + "&offset=now&handle=h":                      {Handle: "h", Probe: true, Fresh: true},
		shape + "&offset=-1&%6Fffset=0_0&handle=g&handle=h": {Handle: "h", Probe: true},
		shape + "&offset=0_0&handle=h&live":                 {Handle: "h", Probe: true, Lasting: true},
		shape + "&offset=-1&subset__limit=1":                {Kind: protocol.Subset, Probe: true, Fresh: true},
		shape + "&offset=-1&subset%5Blimit%5D=1":            {Kind: protocol.Subset, Probe: true, Fresh: true},
		shape + "&expired_handle=g":                         {Expired: "g"},
		shape + "&where=id+IN+%28%0ASELECT+id+FROM+u%29":    {Subquery: true},
		shape + "&where=(selected)+AND+(a)":                 {},
		"POST " + shape:                                     {Kind: protocol.Subset, Probe: true},
		"HEAD " + shape:                                     {},
		"DELETE " + shape + "&subset__limit=1":              {Kind: protocol.Delete},
		"/?table=t&offset=-1":                               {Fresh: true},
		"/elsewhere?table=%74":                              {},
		"OPTIONS " + shape:                                  {Kind: protocol.Pass},
		"/":                                                 {Kind: protocol.Pass},
		"/v1/health":                                        {Kind: protocol.Pass},
	}
	for line, want := range tests {
		got := protocol.Electric().Identify(request(t, line))
		if want.Key = got.Key; want.Kind != protocol.Pass {
			want.Name, want.Table = "t", "public.t"
		}
		if got != want {
			t.Errorf("%s = %+v, want %+v", line, got, want)
		}
	}
}

// checkKeys checks that the targets in a group share a key, and no two groups do.
func checkKeys(t *testing.T, p protocol.Protocol, groups [][]string) {
	owner := map[protocol.Key]string{}
	for _, group := range groups {
		key := p.Identify(request(t, group[0])).Key
		if other, taken := owner[key]; taken {
			t.Errorf("%s and %s share a key", other, group[0])
		}
		owner[key] = group[0]
		for _, line := range group[1:] {
			if p.Identify(request(t, line)).Key != key {
				t.Errorf("%s and %s have different keys", group[0], line)
			}
		}
	}
}

func TestElectricKeys(t *testing.T) {
	checkKeys(t, protocol.Electric(), [][]string{
		{
			"/v1/shape?table=t", "/v1/shape/?table=t", "//v1//shape?table=t", "/v1/%73hape?t%61ble=%74&&",
			"/v1/shape?offset=1_2&handle=h&live=true&cursor=9&table=t&secret=s&api_secret=s&expired_handle=g&cache-buster=1",
			"POST /v1/shape?table=t", "/v1/shape?table=t&subset__where=x",
		},
		{"/v1%2Fshape?table=t"},
		{"/v1/./shape?table=t"},
		{"/v1/shape/table/t"},
		{"/v1/shape?table=t&where=a+b", "/v1/shape?where=a%20b&table=t"},
		{"/v1/shape?table=t&where=a%2Bb"},
		{"/v1/shape?table=t&where=a;b"},
		{"/v1/shape?table=t&where=a;c"},
		{"/v1/shape?table=t&where=%zz"},
		{"/v1/shape?table=t&where=%zy"},
		{"/v1/shape?table=t%26where%3Da"},
		{"/v1/shape?table=t&where=a"},
		{"/v1/shape?table=t&table=u"},
		{"/v1/shape?table=u&table=t"},
		{"/v1/shape?table=t&params[1]=a&params=b"},
		{"/v1/shape?table=t&params=b&params[1]=a"},
		{"/v1/shape?table=t&tenant=1"},
	})
}

func TestCredentialsDecideAShapeOnlyWithoutATable(t *testing.T) {
	for _, header := range []string{"Authorization", "Cookie"} {
		for target, differ := range map[string]bool{"/todos?offset=-1": true, "/todos?table=": true, "/v1/shape?table=t": false} {
			a := protocol.Electric().Identify(request(t, target, header, "a")).Key
			b := protocol.Electric().Identify(request(t, target, header, "b")).Key
			if (a != b) != differ {
				t.Errorf("%s: keys differ by %s = %t, want %t", target, header, a != b, differ)
			}
		}
	}
}

func TestElectricProbeKeepsTheDefinitionAndCredentials(t *testing.T) {
	r := request(t, "POST /v1/shape?where=a;b%zz&h%61ndle=h&offset=1_2&live=true&cursor=3&cache-buster=old&table=t&secret=s&subset__limit=1")
	method, query := protocol.Electric().Probe(r)
	if want := regexp.MustCompile(`^where=a;b%zz&table=t&secret=s&cache-buster=\w{26}&offset=now$`); method != http.MethodGet || !want.MatchString(query) {
		t.Errorf("probe = %s %s, want GET %s", method, query, want)
	}
	if _, again := protocol.Electric().Probe(r); again == query {
		t.Error("a cache could answer the second probe with the first one's answer")
	}
}

func TestElectricFollowsASnapshotToItsEnd(t *testing.T) {
	p := protocol.Electric()
	check := p.Check("table=t&offset=now", "1&2")
	for _, tt := range []struct {
		last http.Header
		want string
	}{
		{nil, "table=t&handle=1%262&offset=0_0"},
		{http.Header{"Electric-Offset": {"0_1"}}, "table=t&handle=1%262&offset=0_1"},
		{http.Header{"Electric-Offset": {"0_1"}, "Electric-Up-To-Date": {""}}, ""},
		{http.Header{"Electric-Offset": {"0_inf"}}, ""},
		{http.Header{"Electric-Offset": {"2680_4"}}, ""},
		{http.Header{"Retry-After": {"5"}}, ""},
	} {
		got, more := p.Follow(check, protocol.Answer{Status: min(len(tt.last), 1) * http.StatusOK, Header: tt.last})
		if more != (tt.want != "") || more && got != tt.want {
			t.Errorf("after %v: %q, %t; want %q", tt.last, got, more, tt.want)
		}
	}
}

func TestElectricLearn(t *testing.T) {
	tests := []struct {
		status       int
		handle, body string
		want         protocol.Verdict
	}{
		{200, "h", "", protocol.Exists},
		{304, "h", "", protocol.Exists},
		{409, "h", "", protocol.Moved},
		{409, "", "", protocol.Gone},
		{404, "", "", protocol.Gone},
		{500, "", "", protocol.Gone},
		{503, "", `{"message":"snapshot failed"}`, protocol.Gone},
		{503, "", `{"code":"concurrent_request_limit_exceeded"}`, protocol.Busy},
		{400, "", "", protocol.Unknown},
		{401, "", "", protocol.Unknown},
	}
	for _, tt := range tests {
		got := protocol.Electric().Learn(protocol.Answer{Status: tt.status, Header: http.Header{"Electric-Handle": {tt.handle}}, Body: []byte(tt.body)})
		if want := (protocol.Lesson{Verdict: tt.want, Handle: tt.handle}); got != want {
			t.Errorf("%d %s = %+v, want %+v", tt.status, tt.body, got, want)
		}
	}
}

func TestCompressedRefusalIsKnownByItsHeaders(t *testing.T) {
	for retryAfter, want := range map[string]protocol.Verdict{"5": protocol.Gone, "6": protocol.Busy, "9": protocol.Busy, "10": protocol.Gone} {
		header := http.Header{"Electric-Internal-Known-Error": {"true"}, "Retry-After": {retryAfter}, "Content-Encoding": {"zstd"}}
		if got := protocol.Electric().Learn(protocol.Answer{Status: http.StatusServiceUnavailable, Header: header}); got.Verdict != want {
			t.Errorf("Retry-After %s = %v, want %v", retryAfter, got.Verdict, want)
		}
	}
}

func TestElectricHealth(t *testing.T) {
	tests := []struct {
		status int
		body   string
		want   protocol.Health
	}{
		{200, `{"status":"active"}`, protocol.Up},
		{202, `{"status":"waiting"}`, protocol.ReadOnly},
		{202, `{"status":"starting"}`, protocol.Down},
		{502, `<html>`, protocol.Down},
		{404, `not found`, protocol.Up},
	}
	for _, tt := range tests {
		if got := protocol.Electric().Health(protocol.Answer{Status: tt.status, Body: []byte(tt.body)}); got != tt.want {
			t.Errorf("%d %s = %v, want %v", tt.status, tt.body, got, tt.want)
		}
	}
}

// upstreamShape reads a query as Electric does, by other means than the package's:
// the last duplicate wins, and a name with brackets and the bare name displace one
// another.
func upstreamShape(query string) map[string]string {
	unescape := func(s string) string {
		var out strings.Builder
		for s != "" {
			n := 1
			if s[0] == '%' {
				n = min(3, len(s))
			}
			plain, err := url.QueryUnescape(s[:n])
			if err != nil {
				plain, n = "%", 1
			}
			out.WriteString(plain)
			s = s[n:]
		}
		return out.String()
	}
	shape := map[string]string{}
	for pair := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(pair, "=")
		name = unescape(name)
		root, _, nested := strings.Cut(name, "[")
		if !slices.Contains([]string{"table", "where", "params", "columns", "queryable_columns", "replica", "log"}, root) {
			continue
		}
		if delete(shape, root); !nested {
			maps.DeleteFunc(shape, func(other, _ string) bool { return strings.HasPrefix(other, root+"[") })
		}
		shape[name] = unescape(value)
	}
	return shape
}

func FuzzDifferentShapesNeverShareAKey(f *testing.F) {
	f.Add("table=t&where=a;b", "table=t&where=a;c")
	f.Add("table=t&where=%zz%41", "where=%25zzA&table=t")
	f.Add("table=a&table=b&offset=1", "table=b&table=a&handle=2")
	f.Add("params[1]=a&params=b&table=t", "table=t&params=b&params%5B1%5D=a")
	f.Add("table=t%00%00%00%01where", "table=t&where")
	f.Fuzz(func(t *testing.T, a, b string) {
		at := func(query string) *http.Request {
			return &http.Request{Method: http.MethodGet, URL: &url.URL{Path: "/v1/shape", RawQuery: query}}
		}
		p := protocol.Electric()
		key := p.Identify(at(a)).Key
		// Joining the two in both orders makes the near misses that chance would not.
		for _, pair := range [][2]string{{a, b}, {a, a + b}, {a + "&" + b, b + "&" + a}} {
			same := p.Identify(at(pair[0])).Key == p.Identify(at(pair[1])).Key
			if same && !maps.Equal(upstreamShape(pair[0]), upstreamShape(pair[1])) {
				t.Errorf("%q and %q share a key", pair[0], pair[1])
			}
		}
		_, query := p.Probe(at(a))
		if probe := p.Identify(at(query)); probe.Key != key || probe.Probe || p.IsPoll(at(query)) {
			t.Errorf("the probe %q of %q is for another shape, or is no probe", query, a)
		}
	})
}
