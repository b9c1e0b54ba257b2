// Package diagnosis tells what is happening to a gate's clients.
package diagnosis

import (
	"net/http"
	"net/netip"

	"github.com/gatekeeper/gatekeeper/middleware"
)

// Traffic counts what a gate's clients are answered.
type Traffic struct {
	gate    *middleware.Gate
	trusted []netip.Prefix
}

// NewTraffic returns the count for one gate, which believes the trusted proxies.
func NewTraffic(g *middleware.Gate, trusted []netip.Prefix) *Traffic {
	return &Traffic{gate: g, trusted: trusted}
}

// Handler belongs outside all else that may answer a client.
func (t *Traffic) Handler(next http.Handler) http.Handler { return next }
