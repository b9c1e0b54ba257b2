package route

import (
	"slices"
	"strings"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// A paramFilter picks from a query the parameters that are known to define an
// Electric shape. It reads the query as Electric does: only '&' separates.
type paramFilter struct {
	roots []string
}

func newParamFilter() paramFilter { return paramFilter{protocol.ElectricParameters()} }

// hasUnknown reports whether a query's key may differ from that of its defining part.
// It spares a plain request a copy and a second hash.
func (f paramFilter) hasUnknown(rawQuery string) bool {
	for pair := range strings.SplitSeq(rawQuery, "&") {
		switch name, _, _ := strings.Cut(pair, "="); name {
		case "offset", "handle", "live", "live_sse", "experimental_live_sse", "cursor",
			"expired_handle", "cache-buster", "secret", "api_secret":
			// These are in no key. A name that is missing here only costs time.
		default:
			if !f.defines(name) {
				return true
			}
		}
	}
	return false
}

// defining returns the pairs that define the shape, as they were sent.
func (f paramFilter) defining(rawQuery string) string {
	var kept strings.Builder
	kept.Grow(len(rawQuery) + 1)
	for pair := range strings.SplitSeq(rawQuery, "&") {
		if name, _, _ := strings.Cut(pair, "="); f.defines(name) {
			kept.WriteString(pair)
			kept.WriteByte('&')
		}
	}
	return kept.String()
}

// defines goes by the part of a name before any bracket, as in params[1]. The name is
// cut before it is decoded, because Electric accepts a malformed escape in the rest.
func (f paramFilter) defines(name string) bool {
	if slices.Contains(f.roots, name) {
		return true
	}
	for _, bracket := range [...]string{"[", "%5B", "%5b"} {
		name, _, _ = strings.Cut(name, bracket)
	}
	return slices.Contains(f.roots, unescape(name))
}
