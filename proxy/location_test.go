package proxy

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"testing"
)

func locator(tb testing.TB, upstream string) (p *Proxy) {
	path(func(made *Proxy) http.Handler { p = made; return p }).to(tb, upstream, func(o *Options) {
		o.TrustedProxies = []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}
	})
	return p
}

func TestLocationNamesTheClientsAddress(t *testing.T) {
	const same = ""
	for _, c := range []struct{ upstream, location, want string }{
		{"http://streams:4437", "http://streams:4437/a%2Fb|?x=1;y#z", "http://gate/a%2Fb|?x=1;y#z"},
		{"http://streams:4437", "http://STREAMS:4437", "http://gate/"},
		{"http://streams:4437", "//streams:4437?x", "http://gate/?x"},
		{"http://streams:4437", "http://0.0.0.0:4437/s", "http://gate/s"},
		{"http://streams:4437", "http://127.0.0.1:4437/s", "http://gate/s"},
		{"https://streams", "https://streams:443/s", "http://gate/s"},
		{"http://streams/v1", "http://streams/v1/s", "http://gate/s"},
		{"http://streams/v1", "/v1/s", "/s"},
		{"http://streams/v1", "/v1//other.example", "/.//other.example"},
		{"http://streams/v1", "/v10/s", same},
		{"http://streams/v1", "http://streams/other", same},
		{"http://streams:4437", "http://127.0.0.1:5000/callback", same},
		{"http://streams:4437", "http://other.example:4437/s", same},
		{"http://streams", "https://streams/s", same},
		{"http://streams", "/s", same},
		{"http://streams", "../s", same},
		{"http://streams", "%zz", same},
	} {
		if c.want == same {
			c.want = c.location
		}
		r := httptest.NewRequest(http.MethodPut, "http://gate/s", nil)
		r.Header.Set("X-Forwarded-Host", "a stranger's word")
		equal(t, c.location+" from "+c.upstream, locator(t, c.upstream).clientLocation(c.location, r), c.want)
	}

	r := httptest.NewRequest(http.MethodPut, "http://gate/s", nil)
	r.RemoteAddr, r.Header = "10.0.0.1:1", http.Header{"X-Forwarded-Host": {"app.example, edge"}, "X-Forwarded-Proto": {"https"}}
	equal(t, "behind a trusted proxy", locator(t, "http://streams").clientLocation("http://streams/s", r), "https://app.example/s")
}

func TestLocationIsRewrittenOnBothPaths(t *testing.T) {
	onBothPaths(t, func(t *testing.T, via path) {
		upstream := listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Location", "http://"+r.Host+"/s")
			w.Header().Set("Content-Location", "http://"+r.Host+"/c")
		}))
		resp, _, _ := get(t, listen(t, via.to(t, upstream.URL)), "/").response(t)
		equal(t, "locations", resp.Header.Get("Location")+" "+resp.Header.Get("Content-Location"), "http://front/s http://front/c")
	})
}

// A location that is changed leads to the client's address, and nowhere else.
func FuzzLocation(f *testing.F) {
	for _, seed := range []string{"http://streams/v1/s", "/v1//x", "/v1/\\x", "//u:p@streams/v1?", "http://streams/v1@x"} {
		f.Add(seed)
	}
	p, r := locator(f, "http://streams/v1"), httptest.NewRequest(http.MethodPut, "http://gate/s", nil)
	f.Fuzz(func(t *testing.T, location string) {
		got := p.clientLocation(location, r)
		if got == location {
			return
		}
		if u, err := url.Parse(strings.ReplaceAll(got, `\`, "/")); err != nil || r.URL.ResolveReference(u).Host != "gate" {
			t.Errorf("%q became %q (%v), want a place on the gate", location, got, err)
		}
	})
}
