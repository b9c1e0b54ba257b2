package sim

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	cacheSnapshot = "public, max-age=604800, s-maxage=3600, stale-while-revalidate=2629746"
	cacheCatchUp  = "public, max-age=60, stale-while-revalidate=300"
	cachePoll     = "public, max-age=5, stale-while-revalidate=5"
	cacheEvents   = "public, max-age=59"
	noStore       = "no-store"

	jsonType    = "application/json; charset=utf-8"
	mustRefetch = `{"headers":{"control":"must-refetch"}}`

	// Every table has a note column, which rows leave out unless it is null.
	otherColumns   = `"id":{"type":"int4","not_null":true,"pk_index":0},"title":{"type":"text"}`
	strictNote     = `"note":{"type":"text","not_null":true}`
	strictSchema   = `{` + otherColumns + `,` + strictNote + `}`
	nullableSchema = `{` + otherColumns + `,"note":{"type":"text"}}`
	nullNote       = `"note":null`
)

func upToDate(lsn int) string {
	return `{"headers":{"control":"up-to-date","global_last_seen_lsn":"` + strconv.Itoa(lsn) + `"}}`
}

// layout splits a body of about size bytes into rows of at most 4 KiB.
func layout(size int) (rows, padding int) {
	const rowSize, overhead = 4096, 130
	rows = max(1, (size+rowSize-1)/rowSize)
	return rows, max(0, size/rows-overhead)
}

// row is an insert whose title starts with the shape's handle, so that a test
// can tell whose data it got. The table's first rows count ids down from 0, and
// writes count up from 1. A write says when it was made, and gives its LSN.
func (x *exchange) row(id, padding int, w write) string {
	var note, stamp string
	if w.null {
		note = "," + nullNote
	}
	if w.lsn != 0 {
		stamp = `,"lsn":"` + strconv.Itoa(w.lsn) + `","written":"` + w.at.Format(time.RFC3339Nano) + `"`
	}
	return fmt.Sprintf(`{"key":"\"public\".\"rows\"/\"%d\"","value":{"id":"%[1]d","title":"%s%s"%s},"headers":{"operation":"insert"%s}}`,
		id, x.shape.handle, strings.Repeat(".", padding), note, stamp)
}

func (x *exchange) insert(id int, log logState) string { return x.row(id, 0, log.writes[id-1]) }

// begin sends the headers of a read that ends at offset, and reports whether a
// body is to follow.
func (x *exchange) begin(log logState, offset, cacheControl string, hasData bool) bool {
	etag := x.shape.handle + ":" + x.offset + ":" + offset
	if x.fromNow() || x.live && !hasData {
		etag += ":" + strconv.FormatInt(time.Now().UnixNano(), 10)
	}
	etag = `"` + etag + `"`

	h := x.w.Header()
	h.Set("Etag", etag)
	h.Set("Cache-Control", cacheControl)
	h.Set("Electric-Handle", x.shape.handle)
	h.Set("Electric-Offset", offset)
	h.Set("Electric-Has-Data", strconv.FormatBool(hasData))
	if x.live {
		h.Set("Electric-Cursor", x.nextCursor())
	}
	if x.r.Header.Get("If-None-Match") == etag {
		x.w.WriteHeader(http.StatusNotModified)
		return false
	}
	if !x.live {
		h.Set("Electric-Schema", log.schema)
	}
	h.Set("Content-Type", cmp.Or(h.Get("Content-Type"), jsonType))
	x.exposeBody()
	x.w.WriteHeader(http.StatusOK)
	return x.r.Method != http.MethodHead
}

// nextCursor is the clock, rounded up to the length of a poll. If that is not past
// the cursor that was sent, it is a random step past it. So clients that join a
// busy shape at different times never agree again.
func (x *exchange) nextCursor() string {
	sent, _ := strconv.ParseInt(parseQuery(x.r.URL.RawQuery)["cursor"], 10, 64)
	var next int64
	if interval := int64(x.opts.LongPoll / time.Second); interval > 0 {
		next = (time.Now().Unix() + interval - 1) / interval * interval
	}
	if next <= sent {
		next = sent + 1 + int64(x.random(3600))
	}
	return strconv.FormatInt(next, 10)
}

func (x *exchange) allowOrigin() {
	h := x.w.Header()
	h.Set("Access-Control-Allow-Origin", cmp.Or(x.r.Header.Get("Origin"), "*"))
	h.Set("Access-Control-Allow-Methods", "GET, POST, HEAD, DELETE, OPTIONS")
	h.Set("Access-Control-Expose-Headers", "electric-cursor,electric-handle,electric-has-data,electric-offset,"+
		"electric-schema,electric-up-to-date,electric-internal-known-error,retry-after")
}

func (x *exchange) reply(status int, cacheControl, body string) {
	h := x.w.Header()
	h.Set("Content-Type", jsonType)
	h.Set("Cache-Control", cacheControl)
	if cacheControl == noStore {
		h.Set("Surrogate-Control", noStore)
	}
	x.w.WriteHeader(status)
	x.write(body)
}

func (x *exchange) badRequest(why invalid) {
	x.reply(http.StatusBadRequest, noStore, fmt.Sprintf(`{"message":"Invalid request","errors":{%q:[%q]}}`, why.field, why.problem))
}

func (x *exchange) unavailable(retryAfter int, body string) {
	x.w.Header().Set("Retry-After", strconv.Itoa(retryAfter))
	x.reply(http.StatusServiceUnavailable, noStore, body)
}

func (x *exchange) mustRefetch(handle string) {
	age := "1"
	if handle != "" {
		age = "60"
		x.w.Header().Set("Electric-Handle", handle)
	}
	x.reply(http.StatusConflict, "public, max-age="+age+", must-revalidate", "["+mustRefetch+"]")
}

// shapeGone answers a reader whose shape was removed while it waited.
func (x *exchange) shapeGone(log logState) {
	switch log.gone {
	case http.StatusConflict:
		x.mustRefetch(log.successor)
	case http.StatusServiceUnavailable:
		x.w.Header().Set("Electric-Internal-Known-Error", "true")
		x.unavailable(10, `{"message":"The snapshot failed"}`)
	default:
		x.reply(log.gone, noStore, `{"message":"Unexpected error while creating the snapshot"}`)
	}
}

// write and flush drop their errors: a client that has left shows in the context.
func (x *exchange) write(text string) {
	if x.mishap != 0 {
		x.withheld = append(x.withheld, text...)
		return
	}
	x.awaitResume()
	_, _ = io.WriteString(x.w, text)
}

func (x *exchange) flush() { _ = http.NewResponseController(x.w).Flush() }
