package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gatekeeper/gatekeeper/internal/route"
)

const upstreamForm = "an http:// or https:// URL with an optional base path, and no user, password or query"

// shardName allows host names and UUIDs, and nothing that a label, a path or a
// shell would need to have escaped.
var shardName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,127}$`)

// An Upstream is the service behind one shard.
type Upstream struct {
	Name string // in lower case
	URL  *url.URL
}

// Upstreams is a list of shards with different names.
type Upstreams []Upstream

func (us Upstreams) String() string {
	entries := make([]string, len(us))
	for i, u := range us {
		entries[i] = u.Name + "=" + u.URL.String()
	}
	return strings.Join(entries, ",")
}

func parseUpstreams(s string) (us Upstreams, err error) {
	err = eachEntry(s, func(name, value string) error {
		name = strings.ToLower(unquote(name))
		u, err := ParseUpstream(value)
		switch {
		case !shardName.MatchString(name):
			return errors.New("needs a name of at most 128 letters, digits, dots, hyphens and underscores")
		case slices.ContainsFunc(us, func(u Upstream) bool { return u.Name == name }):
			return errRepeated
		case err != nil, strings.Count(value, "://") > 1: // two entries with no comma between
			return errors.New("needs " + upstreamForm)
		}
		us = append(us, Upstream{name, u})
		return nil
	})
	return us, err
}

// ParseUpstream reads an upstream's URL as people type it. Its error reads on
// from the name of a setting or flag, and does not quote s.
func ParseUpstream(s string) (*url.URL, error) {
	u, err := parseURL(unquote(s))
	if err != nil {
		return nil, errors.New("must be " + upstreamForm)
	}
	return &u, nil
}

func parseURL(s string) (url.URL, error) {
	u, err := url.Parse(strings.TrimRight(s, "/"))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.ContainsAny(s, "@?# ") {
		return url.URL{}, errInvalid
	}
	if port, err := strconv.ParseUint(portOf(u), 10, 16); err != nil || port == 0 {
		return url.URL{}, errInvalid
	}
	u.Host = strings.ToLower(u.Host)
	return *u, nil
}

func portOf(u *url.URL) string {
	switch {
	case u.Port() != "":
		return u.Port()
	case u.Scheme == "https":
		return "443"
	}
	return "80"
}

// CheckTarget says why u cannot be an upstream of a gate with these settings, if
// that shows without a request. Its error reads on from the name of a setting or flag.
func (c Config) CheckTarget(u *url.URL) error {
	switch host, port := u.Hostname(), portOf(u); {
	case c.Protocol == ProtocolElectric && strings.HasSuffix(u.Path, "/v1/shape"):
		return errors.New("must be Electric's base URL, without /v1/shape: each request's own path is added to it")
	case c.ListenAddr.answers(host, port) || c.AdminAddr.answers(host, port):
		return errors.New("is gatekeeper's own address; it must be the address of the service to protect")
	}
	return nil
}

func (c Config) checkUpstreams(r *report) {
	if !r.readable("UPSTREAM_URL", "UPSTREAMS") {
		return
	}
	if c.Upstreams != nil && c.given["UPSTREAM_URL"] {
		r.fail("UPSTREAMS", "takes the place of "+Prefix+"UPSTREAM_URL; set only one of them")
	}
	var encrypted bool
	urls := map[string]bool{}
	for i, u := range c.Shards() {
		name := "UPSTREAM_URL"
		if c.Upstreams != nil {
			name = fmt.Sprintf("UPSTREAMS entry %d", i+1)
		}
		if err := c.CheckTarget(u.URL); err != nil {
			r.fail(name, err.Error())
		}
		encrypted = encrypted || u.URL.Scheme == "https"
		urls[u.URL.String()] = true
	}
	// A hosted Electric has one URL, and is told the database by a parameter.
	if len(urls) < len(c.Upstreams) && c.RouteBy.Source != route.Param {
		r.warn("UPSTREAMS", "gives two shards the same URL, so that upstream gets the sum of their limits")
	}
	if c.UpstreamCAFile != "" && !encrypted {
		r.fail("UPSTREAM_CA_FILE", "needs an https:// upstream")
	}
}

func (c Config) checkRouting(r *report) {
	switch by := c.RouteBy; {
	case !r.readable("UPSTREAMS", "ROUTE_BY"):
	case by.Source == "" && len(c.Upstreams) > 1:
		r.fail("UPSTREAMS", "needs "+Prefix+"ROUTE_BY to choose among them: header:NAME, param:NAME, host or shape")
	case by.Source != "" && c.Upstreams == nil:
		r.fail("ROUTE_BY", "needs "+Prefix+"UPSTREAMS to choose among")
	case by.Source == route.Header && c.TrustedProxies == nil && r.readable("TRUSTED_PROXIES"):
		r.fail("ROUTE_BY", "needs "+Prefix+"TRUSTED_PROXIES for a header, or any client could choose any shard")
	case credentialHeader.MatchString(by.Name):
		r.fail("ROUTE_BY", "must not name a credential: the names of shards are shown to operators")
	}
}

// answers reports whether a listener on a would get a connection to host and
// port, as far as that can be told without asking DNS.
func (a Address) answers(host, port string) bool {
	ownHost, ownPort := a.split()
	if port != ownPort || port == "0" || port == "" {
		return false
	}
	own, to := hostAddr(ownHost), hostAddr(host)
	return host == ownHost || own.IsValid() && own == to ||
		(own.IsUnspecified() || own.IsLoopback()) && to.IsUnspecified() ||
		own.IsUnspecified() && (to.IsLoopback() || isThisHost(host))
}

// isThisHost reports whether host is this machine's name, or one of its addresses.
func isThisHost(host string) bool {
	name, _ := os.Hostname()
	addrs, _ := net.InterfaceAddrs() // a machine that cannot tell is not checked
	return strings.EqualFold(host, name) || slices.ContainsFunc(addrs, func(a net.Addr) bool {
		return strings.HasPrefix(a.String(), host+"/")
	})
}

// hostAddr returns the address that host stands for, or the zero Addr if only
// DNS could tell.
func hostAddr(host string) netip.Addr {
	switch host {
	case "":
		return netip.IPv4Unspecified()
	case "localhost":
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	addr, _ := netip.ParseAddr(host)
	return addr.Unmap()
}
