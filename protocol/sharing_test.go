package protocol_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/gatekeeper/gatekeeper/protocol"
)

func readOf(p protocol.Protocol, rawQuery string) protocol.Read {
	return protocol.ReadOf(p, &http.Request{Method: http.MethodGet, URL: &url.URL{Path: "/v1/shape", RawQuery: rawQuery}})
}

func TestHowARequestMayBeShared(t *testing.T) {
	electric, streams := protocol.Electric(), protocol.DurableStreams()
	tests := []struct {
		protocol protocol.Protocol
		query    string
		want     protocol.Mode
	}{
		{electric, "table=t&offset=-1", protocol.Download},
		{electric, "table=t&offset=0_0&handle=h&live=false", protocol.Download},
		{electric, "table=t&offset=0_0&handle=h&live=true&cursor=1", protocol.Poll},
		{electric, "table=t&offset=0_0&handle=h&cursor=", protocol.Alone},
		{electric, "table=t&offset=0_0&handle=h&live=true&live_sse=true", protocol.Alone},
		{electric, "table=t&offset=-1&offset=%6eow", protocol.Alone},
		{electric, "table=t&offset=-1&subset%5Bwhere%5D=a", protocol.Alone},
		{electric, "table=t", protocol.Alone},
		{streams, "offset=7&live=long-poll", protocol.Poll},
		{streams, "offset=now&live=long-poll", protocol.Alone},
		{streams, "%6fffset=n%6fw&live=long-poll", protocol.Alone},
		{streams, "offset=now&offset=7&live=long-poll", protocol.Alone},
		{streams, "live=long-poll", protocol.Alone},
		{streams, "offset=7&live=sse", protocol.Alone},
		{streams, "offset=7", protocol.Alone},
		{protocol.Generic(), "offset=7&live=true", protocol.Alone},
	}
	for _, tt := range tests {
		if got := readOf(tt.protocol, tt.query).Mode; got != tt.want {
			t.Errorf("%T, %s: mode = %d, want %d", tt.protocol, tt.query, got, tt.want)
		}
	}
}

func FuzzOnlyThePositionIsLeftOutOfAQuery(f *testing.F) {
	f.Add("secret", "a;b")
	f.Add("%63ursor", "%zz")
	f.Add("cursor[]", "1")
	f.Fuzz(func(t *testing.T, name, value string) {
		const base = "table=t&offset=0_0&handle=h&live=true"
		if name == "" || strings.ContainsAny(name, "&=") || strings.Contains(value, "&") {
			return
		}
		plain, _ := url.QueryUnescape(name)
		left := strings.Contains(" offset handle live live_sse experimental_live_sse cursor expired_handle cache-buster ", " "+plain+" ")
		got := readOf(protocol.Electric(), base+"&"+name+"="+value)
		if !left && got.Query == readOf(protocol.Electric(), base).Query {
			t.Errorf("%s=%s is left out", name, value)
		}
	})
}

func FuzzACursorNeverComesBack(f *testing.F) {
	f.Add("100", "100")
	f.Add("4611686018427387903", "4611686018427387903")
	f.Add("", strings.Repeat("9", 9000))
	f.Add("opaque", "opaque")
	f.Fuzz(func(t *testing.T, sent, given string) {
		for name, p := range map[string]protocol.Protocol{"Electric-Cursor": protocol.Electric(), "Stream-Cursor": protocol.DurableStreams()} {
			h := http.Header{name: {given}}
			p.Advance(h, sent)
			if got := h.Get(name); got == sent || got == "" || len(got) > 19 {
				t.Errorf("after %q, %.30q became %.30q", sent, given, got)
			}
		}
	})
}
