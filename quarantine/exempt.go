package quarantine

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// namePrefix is what middleware.ClientIdentity puts before a header's value.
const namePrefix = "id:"

// exemptions are the clients that have no budget.
type exemptions struct {
	names    map[string]bool
	networks []netip.Prefix
}

func parseExemptions(list []string) (exemptions, error) {
	e := exemptions{names: map[string]bool{}}
	for _, item := range list {
		item = strings.TrimSpace(item)
		host, _, _ := strings.Cut(item, "/")
		if _, err := netip.ParseAddr(host); err == nil {
			network, err := parseNetwork(item)
			if err != nil {
				return exemptions{}, fmt.Errorf("quarantine: Exempt has %q, must be a network such as 10.0.0.0/8", item)
			}
			e.networks = append(e.networks, network)
		} else if item != "" {
			// A host's own function names clients without the prefix.
			e.names[item], e.names[namePrefix+item] = true, true
		}
	}
	return e, nil
}

func (e exemptions) has(client string) bool {
	if e.names[client] {
		return true
	}
	if len(e.networks) == 0 || strings.HasPrefix(client, namePrefix) {
		return false
	}
	// An IPv6 client is a whole /64, which may be wider than what is listed.
	network, err := parseNetwork(client)
	return err == nil && slices.ContainsFunc(e.networks, network.Overlaps)
}

// parseNetwork reads a network, or an address as the network of just itself.
func parseNetwork(s string) (netip.Prefix, error) {
	if strings.Contains(s, "/") {
		return netip.ParsePrefix(s)
	}
	addr, err := netip.ParseAddr(s)
	addr = addr.Unmap()
	return netip.PrefixFrom(addr, addr.BitLen()), err
}
