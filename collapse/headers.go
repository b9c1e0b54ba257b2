package collapse

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// harmless lists the request headers that describe a request's path or its client's
// device, and not what it may read. Each stands under its exact name: a vendor's prefix
// also covers headers that name a user, such as CloudFront-Viewer-Cert-Subject.
var harmless = newHeaderSet(strings.Fields(
	// Browsers and HTTP clients.
	`Accept-Language Cache-Control Dnt Keep-Alive Pragma Priority Referer Save-Data Sec-Ch-Ua Sec-Ch-Ua-Arch
	Sec-Ch-Ua-Bitness Sec-Ch-Ua-Full-Version Sec-Ch-Ua-Full-Version-List Sec-Ch-Ua-Mobile Sec-Ch-Ua-Model
	Sec-Ch-Ua-Platform Sec-Ch-Ua-Platform-Version Sec-Ch-Prefers-Color-Scheme Sec-Fetch-Dest Sec-Fetch-Mode
	Sec-Fetch-Site Sec-Fetch-Storage-Access Sec-Fetch-User Sec-Gpc Te User-Agent X-Client-Data X-Requested-With ` +
		// Tracers.
		`B3 Baggage Correlation-Context Elastic-Apm-Traceparent Grpc-Trace-Bin Newrelic Ot-Tracer-Sampled
		Ot-Tracer-Spanid Ot-Tracer-Traceid Request-Context Request-Id Sentry-Trace Sw8 Sw8-Correlation Sw8-X
		Traceparent Tracestate Uber-Trace-Id X-B3-Flags X-B3-Parentspanid X-B3-Sampled X-B3-Spanid X-B3-Traceid
		X-Client-Trace-Id X-Correlation-Id X-Datadog-Origin X-Datadog-Parent-Id X-Datadog-Sampling-Priority
		X-Datadog-Tags X-Datadog-Trace-Id X-Dynatrace X-Honeycomb-Trace X-Instana-L X-Instana-S X-Instana-T
		X-Newrelic-Id X-Newrelic-Transaction X-Ot-Span-Context X-Request-Id X-Trace-Id ` +
		// Proxies, ingress controllers and service meshes. X-Forwarded-Host and
		// X-Forwarded-Proto are not here: they stand for a part of the URL.
		`Cdn-Loop Forwarded True-Client-Ip Via X-Client-Ip X-Cluster-Client-Ip X-Envoy-Attempt-Count
		X-Envoy-Decorator-Operation X-Envoy-Downstream-Service-Node X-Envoy-Expected-Rq-Timeout-Ms
		X-Envoy-External-Address X-Envoy-Peer-Metadata X-Envoy-Peer-Metadata-Id X-Forwarded-For X-Forwarded-Port
		X-Forwarded-Server X-Kong-Request-Id X-Original-Forwarded-For X-Queue-Start X-Real-Ip X-Request-Start
		X-Unique-Id X-Varnish ` +
		// AWS, Azure and Google Cloud.
		`Cloudfront-Is-Android-Viewer Cloudfront-Is-Desktop-Viewer Cloudfront-Is-Ios-Viewer Cloudfront-Is-Mobile-Viewer
		Cloudfront-Is-Smarttv-Viewer Cloudfront-Is-Tablet-Viewer Cloudfront-Viewer-Address Cloudfront-Viewer-Asn
		Cloudfront-Viewer-City Cloudfront-Viewer-Country Cloudfront-Viewer-Country-Name Cloudfront-Viewer-Country-Region
		Cloudfront-Viewer-Country-Region-Name Cloudfront-Viewer-Http-Version Cloudfront-Viewer-Ja3-Fingerprint
		Cloudfront-Viewer-Ja4-Fingerprint Cloudfront-Viewer-Latitude Cloudfront-Viewer-Longitude
		Cloudfront-Viewer-Metro-Code Cloudfront-Viewer-Postal-Code Cloudfront-Viewer-Time-Zone Cloudfront-Viewer-Tls
		X-Amz-Cf-Id X-Amzn-Trace-Id X-Appgw-Trace-Id X-Arr-Log-Id X-Azure-Clientip X-Azure-Ja4-Fingerprint X-Azure-Ref
		X-Azure-Requestchain X-Azure-Requestchainv2 X-Azure-Socketip X-Cloud-Trace-Context ` +
		// Akamai, Cloudflare and Fastly.
		`Akamai-Grn Akamai-Origin-Hop X-Akamai-Edgescape Cf-Connecting-Ip Cf-Connecting-Ipv6 Cf-Ew-Via Cf-Ipcity
		Cf-Ipcontinent Cf-Ipcountry Cf-Iplatitude Cf-Iplongitude Cf-Metro-Code Cf-Postal-Code Cf-Pseudo-Ipv4 Cf-Ray
		Cf-Region Cf-Region-Code Cf-Request-Id Cf-Timezone Cf-Visitor Fastly-Client Fastly-Client-Ip Fastly-Ff X-Timer ` +
		// Hosting platforms.
		`Connect-Time Do-Connecting-Ip Fly-Client-Ip Fly-Forwarded-Port Fly-Region Fly-Request-Id Fly-Traceparent
		Fly-Tracestate Rndr-Id Total-Route-Time X-Nf-Client-Connection-Ip X-Nf-Geo X-Nf-Request-Id X-Railway-Edge
		X-Railway-Request-Id X-Vercel-Edge-Region X-Vercel-Forwarded-For X-Vercel-Id X-Vercel-Ip-As-Number
		X-Vercel-Ip-City X-Vercel-Ip-Continent X-Vercel-Ip-Country X-Vercel-Ip-Country-Region X-Vercel-Ip-Latitude
		X-Vercel-Ip-Longitude X-Vercel-Ip-Postal-Code X-Vercel-Ip-Timezone X-Vercel-Ja4-Digest X-Vercel-Proxied-For`,
)...)

// perRequest lists the response headers that tell of one request. So does any that has
// the name of an ignored request header, such as X-Request-Id.
var perRequest = newHeaderSet(
	"Apigw-Requestid", "Authentication-Info", "Cf-Cache-Status", "Clear-Site-Data", "Set-Cookie2", "X-Served-By",
	"Proxy-Authentication-Info", "Proxy-Status", "Ratelimit*",
	"Server-Timing", "Traceresponse", "X-Amz-Request-Id", "X-Amzn-Requestid", "X-Cache", "X-Cache-*", "X-Envoy-*",
	"X-Kong-*", "X-Ms-Request-Id", "X-Rate-Limit-*", "X-Ratelimit-*", "X-Response-Time", "X-Runtime",
)

// decisive lists the request headers that no option can have ignored. They say who
// asks, or select the form of the answer.
var decisive = newHeaderSet(
	"Accept-Encoding", "Connection", "Host", "If-*", "Origin", "Range",
	"Api-Key", "Apikey", "Authorization", "Cookie", "Proxy-Authorization", "X-Access-Token", "X-Api-Key", "X-Auth-*",
	"Cf-Access-*", "Cf-Cert-*", "Cloudfront-Viewer-Cert-*", "Remote-User", "Tailscale-User-*", "X-Amzn-Oidc-*", "X-Forwarded-Access-Token",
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
