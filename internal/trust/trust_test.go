package trust_test

import (
	"net/netip"
	"testing"

	"github.com/gatekeeper/gatekeeper/internal/trust"
)

func TestWhichPeersAreTrusted(t *testing.T) {
	proxies := trust.Proxies{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("fe80::/10")}
	for peer, want := range map[string]bool{
		"10.1.2.3:80": true, "[::ffff:10.1.2.3]:80": true, "[fe80::1%eth0]:80": true, "11.0.0.1:80": false, "@": false, "": false,
	} {
		if got := proxies.HasPeer(peer); got != want {
			t.Errorf("HasPeer(%q) = %v, want %v", peer, got, want)
		}
	}
}
