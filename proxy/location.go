package proxy

import (
	"cmp"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// relocate makes the headers that name a place on the upstream name it as the client
// of r reaches it.
func (p *Proxy) relocate(h http.Header, r *http.Request) {
	for _, name := range [...]string{"Location", "Content-Location"} {
		if values := h[name]; len(values) == 1 {
			values[0] = p.clientLocation(values[0], r)
		}
	}
}

// clientLocation leaves alone a location that the proxy does not lead to.
func (p *Proxy) clientLocation(location string, r *http.Request) string {
	u, err := url.Parse(location)
	if err != nil {
		return location
	}
	target, origin := location, ""
	if u.Host != "" && p.isUpstream(u) {
		// The rest stays byte for byte, which u.String does not promise.
		_, target, _ = strings.Cut(location, "//")
		target = target[strings.IndexAny(target+"/", "/?#"):]
		proto, host := clientOrigin(r, p.trusts(r))
		if host != "" {
			origin = firstOf(proto) + "://" + firstOf(host)
		}
	} else if u.Host != "" || !strings.HasPrefix(location, "/") {
		return location
	}

	rest, below := strings.CutPrefix(target, p.basePath)
	if !below || rest != "" && !strings.ContainsAny(rest[:1], "/?#") {
		return location
	}
	if !strings.HasPrefix(rest, "/") {
		rest = "/" + rest
	}
	if origin == "" && rest != location && len(rest) > 1 && (rest[1] == '/' || rest[1] == '\\') {
		return "/." + rest // or it would name a host
	}
	return origin + rest
}

// isUpstream also knows the address that a server gives when it names what it
// listens on.
func (p *Proxy) isUpstream(u *url.URL) bool {
	scheme, host := cmp.Or(u.Scheme, p.opts.Upstream.Scheme), u.Hostname()
	if scheme != "http" && scheme != "https" || cmp.Or(u.Port(), defaultPort(scheme)) != p.addresses.port {
		return false
	}
	addr, _ := netip.ParseAddr(host) // the zero address is neither
	return strings.EqualFold(host, p.addresses.host) || host == "localhost" || addr.IsLoopback() || addr.IsUnspecified()
}

func defaultPort(scheme string) string {
	if scheme == "https" {
		return "443"
	}
	return "80"
}

// firstOf returns the outermost proxy's entry in a list to which each has added.
func firstOf(list string) string {
	first, _, _ := strings.Cut(list, ",")
	return strings.TrimSpace(first)
}
