package middleware_test

import (
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/gatekeeper/gatekeeper/middleware"
)

var trusted = []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}

func clientOf(tb testing.TB, peer string, forwarded []string, user ...string) string {
	identify, err := middleware.ClientIdentity("x-user", trusted)
	if err != nil {
		tb.Fatal(err)
	}
	return identify(&http.Request{RemoteAddr: peer, Header: http.Header{"X-Forwarded-For": forwarded, "X-User": user}})
}

func TestClientIdentity(t *testing.T) {
	tests := []struct {
		name, peer      string
		forwarded, user []string
		want            string
	}{
		{"an untrusted peer is not believed", "192.0.2.1:9", []string{"1.1.1.1", "2.2.2.2, 3.3.3.3"}, []string{"ann"}, "192.0.2.1"},
		{"a trusted peer names the user", "10.0.0.1:9", []string{"1.1.1.1"}, []string{"forged", "ann"}, "id:ann"},
		{"the list is read from the right", "10.0.0.1:9", []string{"1.1.1.1, 2.2.2.2", "10.0.0.3,10.0.0.2"}, nil, "2.2.2.2"},
		{"all hops are trusted", "10.0.0.1:9", []string{"10.0.0.3, 10.0.0.2"}, nil, "10.0.0.3"},
		{"a hop with a port", "10.0.0.1:9", []string{"2.2.2.2:80"}, []string{""}, "2.2.2.2"},
		{"nothing is read past nonsense", "10.0.0.1:9", []string{"1.1.1.1, unknown, 10.0.0.2"}, nil, "10.0.0.2"},
		{"IPv6 by its /64", "[2001:db8:1:2:3::4%eth0]:9", nil, nil, "2001:db8:1:2::/64"},
		{"IPv4 within IPv6", "[::ffff:10.0.0.1]:9", []string{"[::ffff:2.2.2.2]"}, nil, "2.2.2.2"},
		{"a Unix socket", "@", nil, nil, ""},
	}
	for _, tt := range tests {
		equal(t, tt.name, clientOf(t, tt.peer, tt.forwarded, tt.user...), tt.want)
	}
	long := strings.Repeat("x", 5000)
	if a, b := clientOf(t, "10.0.0.1:9", nil, long+"a"), clientOf(t, "10.0.0.1:9", nil, long+"b"); a == b || len(a) > 64 {
		t.Errorf("long names became %q and %q", a, b)
	}
}

func TestUnsafeClientHeadersAreRefused(t *testing.T) {
	for header, proxies := range map[string][]netip.Prefix{"X-User": nil, "authorization": trusted, "no good": trusted} {
		if _, err := middleware.ClientIdentity(header, proxies); err == nil {
			t.Errorf("header %q with proxies %v was accepted", header, proxies)
		}
	}
}

func FuzzClientCannotForgeItsAddress(f *testing.F) {
	f.Add("10.0.0.9, ,[::1]:x,")
	f.Fuzz(func(t *testing.T, claim string) {
		equal(t, "client", clientOf(t, "10.0.0.1:9", []string{claim + ", 192.0.2.7"}), "192.0.2.7")
		clientOf(t, "10.0.0.1:9", []string{claim})
	})
}
