// Package trust says whose word on a client is believed.
package trust

import (
	"net/netip"
	"slices"
)

// Proxies is the networks of the trusted proxies.
type Proxies []netip.Prefix

// Has reports whether addr is in one of the networks.
func (p Proxies) Has(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	return slices.ContainsFunc(p, func(network netip.Prefix) bool { return network.Contains(addr) })
}

// HasPeer is Has for a request's RemoteAddr.
func (p Proxies) HasPeer(remoteAddr string) bool {
	if len(p) == 0 {
		return false
	}
	peer, err := netip.ParseAddrPort(remoteAddr)
	return err == nil && p.Has(peer.Addr())
}
