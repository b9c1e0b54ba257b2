package middleware

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// maxClientID bounds a client's name. A longer one is replaced by its hash.
const maxClientID = 256

// ClientIdentity returns a function for [Options.Client].
//
// It names a client by header, as "id:" and the value, if the request has it and
// came from a trusted proxy. Otherwise it names the client by address: the peer's,
// or if the peer is trusted, the last in X-Forwarded-For that is not. An IPv6
// address stands for its /64, which is what one subscriber gets.
//
// The header may be empty. It must not hold a credential, since operators see
// the names.
func ClientIdentity(header string, trusted []netip.Prefix) (func(*http.Request) string, error) {
	id := identity{trusted: slices.Clone(trusted)}
	if header == "" {
		return id.of, nil
	}
	var err error
	switch id.header, err = headerName(header); {
	case err != nil:
		return nil, fmt.Errorf("middleware: client header: %w", err)
	case id.header == "Authorization", id.header == "Proxy-Authorization", id.header == "Cookie":
		return nil, fmt.Errorf("middleware: client header %s holds a credential: name one that holds a user's ID", id.header)
	case len(trusted) == 0:
		return nil, errors.New("middleware: a client header needs trusted proxies, or any client could claim any name")
	}
	return id.of, nil
}

type identity struct {
	header  string
	trusted []netip.Prefix
}

func (id identity) of(r *http.Request) string {
	addr, ok := parseHop(r.RemoteAddr)
	if !ok {
		return ""
	}
	if id.trusts(addr) {
		// A proxy that appends leaves the client's own claim in front.
		if values := r.Header[id.header]; len(values) > 0 && values[len(values)-1] != "" {
			return clientID(values[len(values)-1])
		}
		addr = id.origin(addr, r.Header["X-Forwarded-For"])
	}
	if addr.Is6() {
		return netip.PrefixFrom(addr, 64).Masked().String()
	}
	return addr.String()
}

func clientID(value string) string {
	if len(value) > maxClientID {
		key := protocol.KeyOf(value)
		return fmt.Sprintf("id:%x", key[:])
	}
	return "id:" + value
}

// origin follows a request back from a trusted peer, for as long as the hops are
// trusted to tell the truth about the one before.
func (id identity) origin(addr netip.Addr, forwarded []string) netip.Addr {
	for _, list := range slices.Backward(forwarded) {
		for list != "" {
			comma := strings.LastIndexByte(list, ',')
			hop, ok := parseHop(strings.TrimSpace(list[comma+1:]))
			if !ok {
				return addr
			}
			if addr, list = hop, list[:max(comma, 0)]; !id.trusts(addr) {
				return addr
			}
		}
	}
	return addr
}

func (id identity) trusts(addr netip.Addr) bool {
	return slices.ContainsFunc(id.trusted, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// parseHop reads an address with or without a port.
func parseHop(s string) (netip.Addr, bool) {
	if hop, err := netip.ParseAddrPort(s); err == nil {
		return hop.Addr().Unmap().WithZone(""), true
	}
	addr, err := netip.ParseAddr(strings.Trim(s, "[]"))
	return addr.Unmap().WithZone(""), err == nil
}
