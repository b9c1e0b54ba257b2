package diagnosis

import (
	"math/bits"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	// inspectedPerSample bounds how many requests are looked at in a second.
	inspectedPerSample = 8
	leastInspected     = 4
)

// forwardingHeaders are those by which a proxy names its client.
var forwardingHeaders = []string{"X-Forwarded-For", "Forwarded", "X-Real-Ip"}

// proxies notices a proxy in front of the gate that is not trusted, which makes
// all its clients count as one. Anybody can send a forwarding header, so it takes
// most of the latest 64 requests that were inspected.
type proxies struct {
	trusted []netip.Prefix
	spent   atomic.Int32 // inspections since the last sample

	mu        sync.Mutex
	inspected int
	untrusted uint64 // a bit for each of the latest
	peer      netip.Addr
}

func (p *proxies) inspect(r *http.Request) {
	if p.spent.Load() >= inspectedPerSample {
		return
	}
	p.spent.Add(1)
	hop, err := netip.ParseAddrPort(r.RemoteAddr)
	peer := hop.Addr().Unmap().WithZone("")
	untrusted := err == nil &&
		slices.ContainsFunc(forwardingHeaders, func(name string) bool { return len(r.Header[name]) > 0 }) &&
		!slices.ContainsFunc(p.trusted, func(prefix netip.Prefix) bool { return prefix.Contains(peer) })

	p.mu.Lock()
	defer p.mu.Unlock()
	p.inspected, p.untrusted = min(p.inspected+1, 64), p.untrusted<<1
	if untrusted {
		p.untrusted |= 1
		p.peer = peer
	}
}

func (p *proxies) refill() { p.spent.Store(0) }

// culprit returns the address of an untrusted proxy, or "" if there is none.
func (p *proxies) culprit() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.inspected < leastInspected || 2*bits.OnesCount64(p.untrusted) <= p.inspected {
		return ""
	}
	return p.peer.String()
}
