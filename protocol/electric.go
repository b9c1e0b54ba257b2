package protocol

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Electric returns the protocol of Electric's shape API.
//
// Every GET, HEAD and POST is gated whatever its path, but for "/v1/health",
// and "/" without an offset. A shape's key covers the path and every parameter that is not
// known to be a cursor or a credential. A request with no table has yet to pass
// whatever sets one, so its Authorization and Cookie join the key.
func Electric() Protocol { return electric{} }

type electric struct{}

const (
	electricHealthPath = "/v1/health"
	// cacheBuster is the parameter that Electric ignores and caches do not.
	cacheBuster = "cache-buster"
)

// An electricRole is what a parameter is to a shape.
type electricRole uint8

const (
	defines  electricRole = iota // or may, for all that is known
	position                     // where and how the client reads
	subset                       // the subset to query
	aside                        // credentials, and hints to caches
)

func roleOf(name []byte) electricRole {
	switch string(name) {
	case "offset", "handle", "live", "live_sse", "experimental_live_sse", "cursor":
		return position
	case "secret", "api_secret", "expired_handle", cacheBuster, "experimental_compaction":
		return aside
	}
	if bytes.HasPrefix(name, []byte("subset__")) || bytes.HasPrefix(name, []byte("subset[")) {
		return subset
	}
	return defines
}

func (electric) Identify(r *http.Request) Request {
	var req Request
	switch r.Method {
	case http.MethodGet, http.MethodHead:
	case http.MethodPost:
		req.Kind = Subset
	case http.MethodDelete:
		req.Kind = Delete
	default:
		return Request{Kind: Pass}
	}
	path := r.URL.EscapedPath()
	// With an offset, "/" may be a shape: the upstream's URL can end in /v1/shape.
	if path == electricHealthPath || path == "/" && !strings.Contains(decode(r.URL.RawQuery), "offset") {
		return Request{Kind: Pass}
	}

	var (
		text   = pathText(slices.Grow(make(keyText, 0, keyRoom), len(r.URL.RawQuery)), path)
		runs   = make([]run, 0, 8)
		name   = make([]byte, 0, 32)
		offset string
	)
	for p := range params(r.URL.RawQuery) {
		name = appendDecoded(name[:0], p.name, ' ')
		switch role := roleOf(name); {
		case role == defines:
			start := len(text)
			if root := rootOf(name); len(runs) == 0 || !bytes.Equal(root, runs[len(runs)-1].root(text)) {
				runs = append(runs, run{start: start, rootEnd: start + len(root)})
			}
			text = append(text, name...).end(start).addDecoded(p.value, ' ')
			runs[len(runs)-1].end = len(text)
			if string(name) == "where" {
				req.Subquery = hasSubquery(text[start:])
			}
		case role == subset && req.Kind == Use:
			req.Kind = Subset
		}
		switch string(name) { // the last duplicate wins
		case "table":
			req.Name = decode(p.value)
		case "handle":
			req.Handle = decode(p.value)
		case "expired_handle":
			req.Expired = decode(p.value)
		case "offset":
			offset = decode(p.value)
		case "live":
			req.Lasting = decode(p.value) != "false"
		}
	}

	req.Key, req.Table = sortedKey(text, runs), TableName(req.Name)
	if req.Name == "" {
		req.Key = req.Key.WithHeaders(r, "Authorization", "Cookie")
	}
	// With a handle, Electric answers 409 before the snapshot has started, or
	// parks the request. Only offset -1 ignores the handle and waits.
	fromStart := offset == "-1" || offset == "-1_0"
	req.Probe = req.Kind == Subset || req.Handle != "" && !fromStart
	req.Fresh, req.Tentative = fromStart || offset == "now", offset == "now" && !req.Probe
	return req
}

// IsPoll misses a "live" that is spelled with escapes. That request is paced like
// any other, and only shares no answer.
func (electric) IsPoll(r *http.Request) bool {
	var live, sse bool
	for p := range paramsWith(r.URL.RawQuery, "live") {
		switch on := decode(p.value) != "false"; decode(p.name) {
		case "live":
			live = on
		case "live_sse", "experimental_live_sse":
			sse = sse || on
		}
	}
	return live && !sse && (r.Method == http.MethodGet || r.Method == http.MethodHead)
}

// pathText adds a path as Electric routes it.
func pathText(text keyText, path string) keyText {
	for segment := range strings.SplitSeq(path, "/") {
		if segment != "" {
			text = text.addDecoded(segment, '+')
		}
	}
	return text.mark()
}

// rootOf returns the part of a parameter's name before any brackets.
func rootOf(name []byte) []byte {
	root, _, _ := bytes.Cut(name, []byte("["))
	return root
}

// A run is where neighboring parameters with one root stand in a key's text.
type run struct{ start, rootEnd, end int }

func (r run) root(text keyText) []byte { return text[r.start:r.rootEnd] }

// sortedKey hashes text with its runs, which are its tail, in a fixed order.
// Parameters that may overwrite one another, such as a, a[] and a[1], keep the
// order in which they came.
func sortedKey(text keyText, runs []run) Key {
	byRoot := func(a, b run) int { return bytes.Compare(a.root(text), b.root(text)) }
	if slices.IsSortedFunc(runs, byRoot) { // as Electric's client sends them
		return text.key()
	}
	sorted := append(slices.Grow(make(keyText, 0, keyRoom), len(text)), text[:runs[0].start]...)
	slices.SortStableFunc(runs, byRoot)
	for _, r := range runs {
		sorted = append(sorted, text[r.start:r.end]...)
	}
	return sorted.key()
}

// Probe asks for offset=now without a handle, which Electric answers once the
// snapshot has started, with no rows.
func (electric) Probe(r *http.Request) (method, rawQuery string) {
	pairs := filterQuery(r.URL.RawQuery, func(name string) bool {
		role := roleOf([]byte(name))
		return role == defines || role == aside && name != cacheBuster
	})
	return http.MethodGet, strings.Join(append(pairs, cacheBuster+"="+rand.Text(), "offset=now"), "&")
}

// Check names the handle, with which Electric does not wait for a snapshot.
func (electric) Check(probe, handle string) string {
	return probe + "&handle=" + url.QueryEscape(handle)
}

// Follow reads the snapshot's chunks after the first. Their offsets are 0_0, 0_1
// and so on, and each is answered in full only when it has been written.
func (electric) Follow(check string, last Answer) (rawQuery string, more bool) {
	offset := "0_0"
	if last.Status != 0 {
		offset = last.Header.Get("Electric-Offset")
	}
	_, upToDate := last.Header["Electric-Up-To-Date"]
	return withOffset(check, offset), !upToDate && strings.HasPrefix(offset, "0_") && offset != "0_inf"
}

func withOffset(rawQuery, offset string) string {
	pairs := filterQuery(rawQuery, func(name string) bool { return name != "offset" })
	return strings.Join(append(pairs, "offset="+url.QueryEscape(offset)), "&")
}

func (electric) Learn(a Answer) Lesson {
	lesson := Lesson{Verdict: a.verdict()}
	if handles := a.Header["Electric-Handle"]; len(handles) > 0 {
		lesson.Handle = handles[0]
	}
	switch {
	case a.Status == http.StatusConflict && lesson.Handle != "":
		lesson.Verdict = Moved
	case a.Status == http.StatusConflict:
		lesson.Verdict = Gone
	case a.Status == http.StatusServiceUnavailable && refusesAdmission(a):
		lesson.Verdict = Busy
	}
	return lesson
}

// refusesAdmission tells Electric's admission 503 from its others. The body says
// so, but Electric's server may have compressed it. Then the Retry-After does:
// admission picks 6 to 10, and the others use only 1, 5 and 10.
func refusesAdmission(a Answer) bool {
	seconds, _ := strconv.Atoi(a.Header.Get("Retry-After")) // 0 if it is no number
	return bytes.Contains(a.Body, []byte(`"concurrent_request_limit_exceeded"`)) ||
		a.Header.Get("Electric-Internal-Known-Error") != "" && 6 <= seconds && seconds <= 9
}

func (electric) HealthCheck() (method, path string) { return http.MethodGet, electricHealthPath }

// Health takes an answer that is not Electric's for a sign of life: whatever
// stands between may not route the health path.
func (electric) Health(a Answer) Health {
	var body struct{ Status string }
	_ = json.Unmarshal(a.Body, &body) // any other body leaves Status empty
	switch {
	case a.Unavailable(), body.Status == "starting":
		return Down
	case body.Status == "waiting":
		return ReadOnly
	default:
		return Up
	}
}
