package proxy

import (
	"cmp"
	"net"
	"net/http"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/propagation"
	"golang.org/x/net/http/httpguts"

	"github.com/gatekeeper/gatekeeper/internal/trust"
)

// upstreamHeaders calls add for each header field of the upstream's request, but
// for those that frame it.
func (p *Proxy) upstreamHeaders(r *http.Request, add func(name, value string)) {
	peer, _, _ := net.SplitHostPort(r.RemoteAddr)
	trusted, hop := p.trusts(r), hopByHopOf(r.Header)
	trace := p.traceHeaders(r)

	var forwardedFor []string
	for name, values := range r.Header {
		switch {
		case len(values) == 0, name == "Host", name == "Content-Length", hop.has(name):
		case forwarding(name) && !trusted, name == "X-Forwarded-Host", name == "X-Forwarded-Proto":
		case name == "X-Forwarded-For":
			forwardedFor = slices.Clip(values)
		case trace[name] == nil:
			addValid(add, name, values...)
		}
	}

	for name, values := range trace {
		addValid(add, name, values...)
	}
	if len(forwardedFor) > 0 {
		peer = strings.Join(append(forwardedFor, peer), ", ")
	}
	if peer != "" {
		addValid(add, "X-Forwarded-For", peer)
	}
	proto, host := clientOrigin(r, trusted)
	addValid(add, "X-Forwarded-Host", host)
	addValid(add, "X-Forwarded-Proto", proto)
	if httpguts.HeaderValuesContainsToken(r.Header["Te"], "trailers") {
		add("Te", "trailers")
	}
}

// clientOrigin returns the scheme and the host that the client has asked for.
func clientOrigin(r *http.Request, trusted bool) (proto, host string) {
	proto, host = "http", r.Host
	if r.TLS != nil {
		proto = "https"
	}
	if !trusted {
		return proto, host
	}
	return cmp.Or(r.Header.Get("X-Forwarded-Proto"), proto), cmp.Or(r.Header.Get("X-Forwarded-Host"), host)
}

// addValid leaves out what would break the request apart. The server has checked
// the client's headers, but not those that a handler has set since.
func addValid(add func(name, value string), name string, values ...string) {
	for _, value := range values {
		if httpguts.ValidHeaderFieldName(name) && httpguts.ValidHeaderFieldValue(value) {
			add(name, value)
		}
	}
}

func (p *Proxy) traceHeaders(r *http.Request) http.Header {
	if p.opts.Propagator == nil {
		return nil
	}
	h := make(http.Header)
	p.opts.Propagator.Inject(r.Context(), propagation.HeaderCarrier(h))
	return h
}

func (p *Proxy) trusts(r *http.Request) bool {
	return trust.Proxies(p.opts.TrustedProxies).HasPeer(r.RemoteAddr)
}

// forwarding reports whether a header is a proxy's word on who the client is.
func forwarding(name string) bool {
	return strings.HasPrefix(name, "X-Forwarded-") || name == "Forwarded" || name == "X-Real-Ip"
}

// wantsWebSocket reports whether r asks for the one upgrade that is passed on. Any
// other, such as h2c, would carry requests past the gate.
func wantsWebSocket(r *http.Request) bool {
	upgrade := r.Header["Upgrade"]
	return len(upgrade) == 1 && strings.EqualFold(upgrade[0], "websocket") &&
		httpguts.HeaderValuesContainsToken(r.Header["Connection"], "upgrade")
}

// noSniff keeps the server from inventing a Content-Type that the upstream did
// not send.
func noSniff(h http.Header) {
	if _, ok := h["Content-Type"]; !ok {
		h["Content-Type"] = nil
	}
}
