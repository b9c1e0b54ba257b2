package proxy

import (
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// maxScanned is the size in bytes up to which a Connection header is read again for
// each field. That spares ordinary messages, such as "keep-alive, Upgrade", an
// allocation.
const maxScanned = 64

// A hopByHop is the set of a message's fields that are meant for one connection only.
// The time to look a name up does not grow with the message.
type hopByHop struct {
	short []string        // the lines of a Connection header within maxScanned
	long  map[string]bool // the names in a longer one, in canonical form
}

func hopByHopOf(h http.Header) hopByHop {
	lines := h["Connection"]
	size := len(lines) // since an empty line takes time to scan too
	for _, line := range lines {
		size += len(line)
	}
	if size <= maxScanned {
		return hopByHop{short: lines}
	}
	names := make(map[string]bool)
	for _, line := range lines {
		for name := range strings.SplitSeq(line, ",") {
			names[http.CanonicalHeaderKey(strings.Trim(name, " \t"))] = true
		}
	}
	return hopByHop{long: names}
}

func (h hopByHop) has(name string) bool {
	switch name {
	case "Connection", "Proxy-Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade":
		return true
	}
	if h.long != nil {
		return h.long[http.CanonicalHeaderKey(name)] // a handler may have set it in any case
	}
	return httpguts.HeaderValuesContainsToken(h.short, name)
}
