package protocol

import (
	"bytes"
	"hash/maphash"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// markSeed keeps a cursor from telling anything of the credentials that it marks.
var markSeed = maphash.MakeSeed()

// Empty gives the client its own handle and offset back, with no rows and no
// "up to date". Electric's client builds new headers only for a new request, so a
// token that has expired cannot be renewed by a retry.
//
// After a denial, the low half of the new cursor is a hash of the credentials. A client
// that echoes it with the same ones has none better, and would otherwise ask for ever.
func (e electric) Empty(r *http.Request, denied bool) (_ Answer, ok bool) {
	req := e.Identify(r)
	if r.Method != http.MethodGet || req.Kind != Use || !req.Lasting || req.Fresh || req.Handle == "" {
		return Answer{}, false
	}
	query := r.URL.RawQuery
	credentials := KeyOf(req.Key.String(), valueOf(query, "secret"), valueOf(query, "api_secret")).WithHeaders(r, "Authorization", "Cookie")
	sent, mark := cursorValue(valueOf(query, "cursor")), uint32(maphash.Comparable(markSeed, credentials))
	if uint32(sent) == mark {
		return Answer{}, false
	}
	cursor := sent + 1
	if denied {
		cursor = (sent>>32+1)<<32 | uint64(mark)
	}

	a := Answer{Status: http.StatusOK, Header: http.Header{
		"Access-Control-Expose-Headers": {"electric-cursor,electric-handle,electric-offset"},
		"Content-Type":                  {"text/event-stream"},
		"Electric-Cursor":               {strconv.FormatUint(cursor, 10)},
		"Electric-Handle":               {req.Handle},
		"Electric-Offset":               {valueOf(query, "offset")},
	}}
	if e.IsPoll(r) {
		a.Header.Set("Content-Type", "application/json")
		a.Body = []byte("[]")
	}
	return a, true
}

// Resumable is true after a control message, and at the start of a stream that has no
// backlog. The client adopts the backlog's end as its offset when the headers come, and
// keeps no row before it has seen "up-to-date".
func (electric) Resumable(r *http.Request, header http.Header, event []byte) bool {
	if len(event) == 0 {
		return slices.Compare(offsetParts(first(header["Electric-Offset"])), offsetParts(valueOf(r.URL.RawQuery, "offset"))) <= 0
	}
	has := func(text string) bool { return bytes.Contains(event, []byte(text)) }
	// A row's own columns stand under "value".
	return (has(`"up-to-date"`) || has(`"must-refetch"`)) && !has(`"value"`) && !has(`"operation"`)
}

// offsetParts returns the two numbers of an offset, of which the second may be "inf".
func offsetParts(offset string) []uint64 {
	transaction, operation, _ := strings.Cut(offset, "_")
	major, _ := strconv.ParseUint(transaction, 10, 64) // 0 for the -1 that stands before all
	minor, _ := strconv.ParseUint(operation, 10, 64)
	if operation == "inf" {
		minor = math.MaxUint64
	}
	return []uint64{major, minor}
}
