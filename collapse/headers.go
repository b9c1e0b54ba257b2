package collapse

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// harmless lists the request headers that describe a request's path or its client's
// device, and not what it may read.
var harmless = newHeaderSet(
	// Browsers and HTTP clients.
	"Accept-Language", "Cache-Control", "Dnt", "Keep-Alive", "Pragma", "Priority", "Referer",
	"Save-Data", "Sec-Ch-*", "Sec-Fetch-*", "Sec-Gpc", "Te", "User-Agent", "X-Client-Data", "X-Requested-With",
	// Tracers.
	"B3", "Baggage", "Correlation-Context", "Elastic-Apm-Traceparent", "Grpc-Trace-Bin", "Newrelic", "Ot-Tracer-*",
	"Request-Context", "Request-Id", "Sentry-Trace", "Sw8", "Sw8-*", "Traceparent", "Tracestate", "Uber-Trace-Id",
	"X-B3-*", "X-Client-Trace-Id", "X-Correlation-Id", "X-Datadog-*", "X-Dynatrace", "X-Honeycomb-Trace",
	"X-Instana-*", "X-Newrelic-*", "X-Ot-Span-Context", "X-Request-Id", "X-Trace-Id",
	// Proxies, ingress controllers and service meshes. X-Forwarded-Host and
	// X-Forwarded-Proto are not here: they stand for a part of the URL.
	"Cdn-Loop", "Forwarded", "True-Client-Ip", "Via", "X-Client-Ip", "X-Cluster-Client-Ip", "X-Envoy-Attempt-Count",
	"X-Envoy-Decorator-Operation", "X-Envoy-Downstream-Service-Node", "X-Envoy-Expected-Rq-Timeout-Ms",
	"X-Envoy-External-Address", "X-Envoy-Peer-Metadata*", "X-Forwarded-For", "X-Forwarded-Port", "X-Forwarded-Server",
	"X-Kong-Request-Id", "X-Original-Forwarded-For", "X-Queue-Start", "X-Real-Ip", "X-Request-Start", "X-Unique-Id",
	"X-Varnish",
	// AWS, Azure and Google Cloud.
	"Cloudfront-*", "X-Amz-Cf-Id", "X-Amzn-Trace-Id", "X-Appgw-Trace-Id", "X-Arr-Log-Id", "X-Azure-Clientip",
	"X-Azure-Ja4-Fingerprint", "X-Azure-Ref", "X-Azure-Requestchain*", "X-Azure-Socketip", "X-Cloud-Trace-Context",
	// Akamai, Cloudflare and Fastly.
	"Akamai-Grn", "Akamai-Origin-Hop", "X-Akamai-Edgescape", "Cf-Connecting-Ip*", "Cf-Ew-Via", "Cf-Ip*",
	"Cf-Metro-Code", "Cf-Postal-Code", "Cf-Pseudo-Ipv4", "Cf-Ray", "Cf-Region*", "Cf-Request-Id", "Cf-Timezone",
	"Cf-Visitor", "Fastly-Client", "Fastly-Client-Ip", "Fastly-Ff", "X-Timer",
	// Hosting platforms.
	"Connect-Time", "Do-Connecting-Ip", "Fly-Client-Ip", "Fly-Forwarded-Port", "Fly-Region", "Fly-Request-Id",
	"Fly-Trace*", "Rndr-Id", "Total-Route-Time", "X-Nf-Client-Connection-Ip", "X-Nf-Geo", "X-Nf-Request-Id",
	"X-Railway-Edge", "X-Railway-Request-Id", "X-Vercel-Edge-Region", "X-Vercel-Forwarded-For", "X-Vercel-Id",
	"X-Vercel-Ip-*", "X-Vercel-Ja4-Digest", "X-Vercel-Proxied-For",
)

// decisive lists the request headers that no option can have ignored. They say who
// asks, or select the form of the answer.
var decisive = newHeaderSet(
	"Accept-Encoding", "Connection", "Host", "If-*", "Origin", "Range",
	"Api-Key", "Apikey", "Authorization", "Cookie", "Proxy-Authorization", "X-Access-Token", "X-Api-Key", "X-Auth-*",
	"Cf-Access-*", "Remote-User", "Tailscale-User-*", "X-Amzn-Oidc-*", "X-Forwarded-Access-Token",
	"X-Forwarded-Client-Cert", "X-Forwarded-Email", "X-Forwarded-Groups", "X-Forwarded-Preferred-Username",
	"X-Forwarded-User", "X-Goog-Authenticated-User-*", "X-Goog-Iap-*", "X-Ms-Client-Principal*", "X-Remote-User",
)

// CheckIgnoreHeader returns an error that says why, if name may not stand in
// [Options.IgnoreHeaders].
func CheckIgnoreHeader(name string) error {
	name = canonical(name)
	switch stem := strings.TrimSuffix(name, "*"); {
	case !httpguts.ValidHeaderFieldName(stem) || strings.Contains(stem, "*"):
		return fmt.Errorf("%q is not a header's name, nor the start of one followed by *", name)
	case decisive.has(stem):
		return fmt.Errorf("%s cannot be ignored: it carries a credential or an identity, or changes the answer", name)
	}
	return nil
}

func canonical(name string) string { return http.CanonicalHeaderKey(strings.TrimSpace(name)) }

// A headerSet holds names in canonical form, and prefixes of them.
type headerSet struct {
	names    map[string]bool
	prefixes []string
}

// newHeaderSet takes a pattern that ends in "*" for a prefix.
func newHeaderSet(patterns ...string) headerSet {
	set := headerSet{names: make(map[string]bool)}
	for _, pattern := range patterns {
		if stem, isPrefix := strings.CutSuffix(canonical(pattern), "*"); isPrefix {
			set.prefixes = append(set.prefixes, stem)
		} else {
			set.names[stem] = true
		}
	}
	return set
}

func (s headerSet) has(name string) bool {
	return s.names[name] || slices.ContainsFunc(s.prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
