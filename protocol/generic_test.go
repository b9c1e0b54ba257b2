package protocol_test

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/gatekeeper/gatekeeper/protocol"
)

func TestGenericKeys(t *testing.T) {
	checkKeys(t, protocol.Generic("since"), [][]string{
		{"/docs/a", "/docs/a?since=5", "PUT /docs/a", "DELETE /docs/a?s%69nce=6"},
		{"/docs/a/"},
		{"/docs//a"},
		{"/docs%2Fa"},
		{"/docs/a?v=1", "/docs/a?since=1&v=1"},
		{"/docs/a?v=1;2"},
		{"/docs/a?v=1;3"},
	})
}

func TestDurableStreamsIdentify(t *testing.T) {
	tests := map[string]protocol.Request{
		"/s?offset=-1":                       {Kind: protocol.Inert},
		"/s?offset=3&live=long-poll&cursor=": {Kind: protocol.Inert, Lasting: true},
		"/s?offset=3&live=sse":               {Kind: protocol.Inert, Lasting: true},
		"PUT /s":                             {},
		"POST /s":                            {Kind: protocol.Inert},
		"HEAD /s":                            {Kind: protocol.Inert},
		"DELETE /s":                          {Kind: protocol.Delete},
	}
	p := protocol.DurableStreams()
	for line, want := range tests {
		want.Key, want.Name, want.Opaque = p.Identify(request(t, "/s")).Key, "/s", true
		if got := p.Identify(request(t, line)); got != want {
			t.Errorf("%s = %+v, want %+v", line, got, want)
		}
	}
	if method, query := p.Probe(request(t, "/s?offset=3&live=sse&token=x")); method != http.MethodHead || query != "token=x" {
		t.Errorf("probe = %s %s, want HEAD token=x", method, query)
	}
}

func TestAConflictForgetsAResourceButNotAStream(t *testing.T) {
	conflict := protocol.Answer{Status: http.StatusConflict}
	if g, d := protocol.Generic().Learn(conflict), protocol.DurableStreams().Learn(conflict); g.Verdict != protocol.Gone || d.Verdict != protocol.Unknown {
		t.Errorf("verdicts = %v and %v, want Gone and Unknown", g.Verdict, d.Verdict)
	}
}

func FuzzDifferentURLsNeverShareAKey(f *testing.F) {
	f.Add("/a%2Fb?v=1", "/a/b?v=1")
	f.Add("/a?b=1&c=2", "/a?b=1%26c=2")
	f.Fuzz(func(t *testing.T, a, b string) {
		ua, errA := url.ParseRequestURI(a)
		ub, errB := url.ParseRequestURI(b)
		if errA != nil || errB != nil {
			return
		}
		key := func(u *url.URL) protocol.Key { return protocol.Generic().Identify(&http.Request{URL: u}).Key }
		if key(ua) == key(ub) && (ua.EscapedPath() != ub.EscapedPath() || ua.Query().Encode() != ub.Query().Encode()) {
			t.Errorf("%q and %q share a key", a, b)
		}
	})
}
