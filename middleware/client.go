package middleware

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/internal/trust"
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

// PriorityHeader returns a function for [Options.Priority]. It reads high, normal or
// low from a header, if the request came from a trusted proxy.
func PriorityHeader(header string, trusted []netip.Prefix) (func(*http.Request) (admission.Priority, bool), error) {
	name, err := headerName(header)
	if err != nil {
		return nil, fmt.Errorf("middleware: priority header: %w", err)
	} else if len(trusted) == 0 {
		return nil, errors.New("middleware: a priority header needs trusted proxies, or any client could go first")
	}
	id := identity{header: name, trusted: slices.Clone(trusted)}
	return func(r *http.Request) (admission.Priority, bool) {
		p, err := admission.ParsePriority(id.claim(r))
		return p, err == nil && id.trusted.HasPeer(r.RemoteAddr)
	}, nil
}

// Client returns what [Options.Client] calls the sender of r, as valid UTF-8.
func (g *Gate) Client(r *http.Request) string {
	return strings.ToValidUTF8(g.opts.Client(senderOf(r)), "\uFFFD")
}

// RequestID returns r's X-Request-Id, cut to 128 bytes of valid UTF-8.
func RequestID(r *http.Request) string { return shown(senderOf(r).Header.Get("X-Request-Id")) }

type identity struct {
	header  string
	trusted trust.Proxies
}

func (id identity) of(r *http.Request) string {
	addr, ok := parseHop(r.RemoteAddr)
	if !ok {
		return ""
	}
	if id.trusted.Has(addr) {
		if value := id.claim(r); value != "" {
			return clientID(value)
		}
		addr = id.origin(addr, r.Header["X-Forwarded-For"])
	}
	if addr.Is6() {
		return netip.PrefixFrom(addr, 64).Masked().String()
	}
	return addr.String()
}

// claim returns the header's last value: a proxy that appends leaves the client's
// own in front.
func (id identity) claim(r *http.Request) string {
	if values := r.Header[id.header]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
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
			if addr, list = hop, list[:max(comma, 0)]; !id.trusted.Has(addr) {
				return addr
			}
		}
	}
	return addr
}

// parseHop reads an address with or without a port.
func parseHop(s string) (netip.Addr, bool) {
	if hop, err := netip.ParseAddrPort(s); err == nil {
		return hop.Addr().Unmap().WithZone(""), true
	}
	addr, err := netip.ParseAddr(strings.Trim(s, "[]"))
	return addr.Unmap().WithZone(""), err == nil
}
