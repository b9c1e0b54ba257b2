package collapse

import (
	"net/http"
	"slices"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// incidental lists the headers in which identical polls may differ.
var incidental = [...]string{"Traceparent", "Tracestate", "X-Request-Id", "User-Agent", "X-Forwarded-For"}

// collapsible reports whether all that can decide r's answer is in its head. A
// client certificate is a credential that is not.
func collapsible(r *http.Request) bool {
	return r.Method == http.MethodGet && r.ContentLength == 0 && len(r.Header["Upgrade"]) == 0 &&
		(r.TLS == nil || len(r.TLS.PeerCertificates) == 0) && r.Context().Err() == nil
}

// identity returns a key that only identical polls share.
func identity(r *http.Request) protocol.Key {
	names := append(make([]string, 0, 24), "Host")
	for name := range r.Header {
		if !slices.Contains(incidental[:], name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return protocol.KeyOf(r.URL.Path, r.URL.RawPath, r.URL.RawQuery).WithHeaders(r, names...)
}
