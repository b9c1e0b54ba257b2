package collapse

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/gatekeeper/gatekeeper/internal/trust"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// headerRules says in which headers identical requests may differ.
type headerRules struct {
	known   map[string]bool // whether a header is ignored, for those that need no search
	ignored headerSet       // beside the harmless ones
	key     []string
	trusted trust.Proxies
	client  string // empty if it counts like any other
}

func newHeaderRules(opts Options) (headerRules, error) {
	rules := headerRules{ignored: newHeaderSet(opts.IgnoreHeaders...), client: canonical(opts.ClientHeader), trusted: slices.Clone(opts.TrustedProxies)}
	for _, name := range opts.IgnoreHeaders {
		if err := CheckIgnoreHeader(name); err != nil {
			return rules, fmt.Errorf("option IgnoreHeaders: %w", err)
		}
	}
	for _, name := range opts.KeyHeaders {
		if name = canonical(name); !httpguts.ValidHeaderFieldName(name) {
			return rules, fmt.Errorf("option KeyHeaders: %q is not a header's name", name)
		}
		rules.key = append(rules.key, name)
	}
	if rules.client != "" && !httpguts.ValidHeaderFieldName(rules.client) {
		return rules, fmt.Errorf("option ClientHeader: %q is not a header's name", rules.client)
	}
	if !rules.ignorable(rules.client) {
		rules.client = ""
	}
	rules.known = make(map[string]bool)
	for _, names := range []map[string]bool{harmless.names, decisive.names, rules.ignored.names, {"Accept": true}} {
		for name := range names {
			rules.known[name] = rules.search(name)
		}
	}
	return rules, nil
}

// ignorable reports whether an option can have the header ignored.
func (rules *headerRules) ignorable(name string) bool {
	return !decisive.has(name) && !slices.Contains(rules.key, name)
}

// counts reports whether a header is a part of its request's identity.
func (rules *headerRules) counts(name string, values []string, read protocol.Read) bool {
	switch name {
	case "If-None-Match": // it is a part of the position
		return false
	case "Connection": // a proxy drops any other header that it names
		return slices.ContainsFunc(values, func(value string) bool {
			return !strings.EqualFold(value, "keep-alive") && !strings.EqualFold(value, "close")
		})
	default:
		return !rules.ignores(name, read)
	}
}

// ignores reports whether requests that share an answer may differ in the header.
func (rules *headerRules) ignores(name string, read protocol.Read) bool {
	if name == rules.client {
		return read.Named
	}
	if ignored, ok := rules.known[name]; ok {
		return ignored
	}
	return rules.search(name)
}

func (rules *headerRules) search(name string) (ignored bool) {
	if harmless.has(name) {
		return !slices.Contains(rules.key, name)
	}
	return rules.ignored.has(name) && rules.ignorable(name)
}

// replays reports whether a response header is given to other clients than the leader's.
func (rules *headerRules) replays(name string) bool {
	switch name {
	case "Cache-Control", "Pragma", "Via": // in a response they speak of the response
		return true
	default:
		return !perRequest.has(name) && !rules.ignores(name, protocol.Read{Named: true})
	}
}
