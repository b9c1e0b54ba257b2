package collapse

import (
	"iter"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// piece is how much of a shared body is written under one deadline.
const piece = 64 << 10

// A response is shared by a group, and read-only once it has been published.
type response struct {
	status int
	header http.Header
	body   []byte
	varies http.Header // the leader's values of the incidental headers that Vary names
}

// shareable reports whether a response may go to others than who asked for it.
// Cookies that were set before the collapser stay with the leader anyway.
func shareable(header, outer http.Header) bool {
	if !slices.Equal(header["Set-Cookie"], outer["Set-Cookie"]) {
		return false
	}
	for name := range tokens(header["Vary"]) {
		// A proxy further in adds each client's address to X-Forwarded-For.
		if name == "*" || strings.EqualFold(name, "X-Forwarded-For") {
			return false
		}
	}
	public, quoted := false, false
	for directive := range tokens(header["Cache-Control"]) {
		switch name, _, _ := strings.Cut(strings.ToLower(directive), "="); name {
		case "public":
			public = public || !quoted
		case "private", "no-store", "no-cache":
			return false
		}
		quoted = quoted || strings.Contains(directive, `"`) // its commas may not be the list's
	}
	return public
}

func newResponse(status int, header http.Header, leader *http.Request) *response {
	resp := &response{status: status, header: header, varies: make(http.Header)}
	for name := range tokens(header["Vary"]) {
		if name = http.CanonicalHeaderKey(name); slices.Contains(incidental[:], name) {
			resp.varies[name] = slices.Clone(leader.Header[name])
		}
	}
	return resp
}

// tokens yields the members of a header's comma-separated list.
func tokens(values []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, value := range values {
			for token := range strings.SplitSeq(value, ",") {
				if !yield(strings.TrimSpace(token)) {
					return
				}
			}
		}
	}
}

// complete reports whether the body is as long as its header says.
func (resp *response) complete() bool {
	length := resp.header.Get("Content-Length")
	return length == "" || length == strconv.Itoa(len(resp.body)) || resp.status == http.StatusNotModified
}

// suits reports whether the response is right for a follower.
func (resp *response) suits(r *http.Request) bool {
	for name, values := range resp.varies {
		if !slices.Equal(r.Header[name], values) {
			return false
		}
	}
	return true
}

// write sends the response to a follower.
func (resp *response) write(w http.ResponseWriter, stall time.Duration) {
	h := w.Header()
	for name, values := range resp.header {
		if own := h[name]; len(own) > 0 && name == "Vary" {
			values = slices.Concat(own, values)
		}
		h[name] = values // Clone has left no room to append in place
	}
	resp.writeBody(w, stall)
}

// writeBody sends the status and the body. The client holds no permit, so it is
// here that one that stalls is cut.
func (resp *response) writeBody(w http.ResponseWriter, stall time.Duration) {
	w.WriteHeader(resp.status)
	for part := range slices.Chunk(resp.body, piece) {
		// A writer without deadlines is the host's to bound.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(stall))
		if _, err := w.Write(part); err != nil {
			panic(http.ErrAbortHandler)
		}
	}
}
