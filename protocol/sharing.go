package protocol

import (
	"cmp"
	"io"
	"net/http"
	"strconv"
	"time"
)

// A Sharer says which of an API's requests may have one answer between them.
type Sharer interface {
	// Read says what r asks for. It is called for every GET, so it should be cheap.
	Read(r *http.Request) Read
	// Page says what part of a resource an answer to a [Read] holds.
	Page(a Answer) Page
	// Confirm returns the query of a read that no cache can answer, and whose [Page]
	// shows whether r's resource still has that handle. It reads the log from offset,
	// or nothing if that is empty. It is asked only about pages that have a handle.
	Confirm(r *http.Request, handle, offset string) (rawQuery string)
	// Whole reports false if a decoded body is seen to stop short of its end. A proxy
	// further in may have passed on a cut body as if it were whole.
	Whole(header http.Header, body io.Reader) bool
	// Advance sets the cursor in the header of an answer that was meant for another
	// client, so that the client who sent the given cursor is not handed it again.
	// It replaces values, and does not write to the slices that hold them.
	Advance(header http.Header, sent string)
}

// A Read is a request for a part of a resource's log. The zero value is a request
// that the protocol knows nothing about.
type Read struct {
	Mode Mode
	// Query is a hash of the URL, credentials included, but for the fields below and
	// for what only defeats caches.
	Query Key
	// Handle is the incarnation that the client believes in, and Offset is where it
	// reads on.
	Handle, Offset string
	// Fresh says that the answer does not depend on Handle.
	Fresh bool
	// Uncached says that the URL is meant to get past every cache.
	Uncached bool
	// Expired is a handle that the client has been told to drop.
	Expired string
	// Cursor is what the client echoes from its last poll.
	Cursor string
	// Named says that the URL alone names the resource, so that nothing further in
	// has to choose one by who asks.
	Named bool
	// Public says that the API itself marks all such answers as public. Requests
	// then wait for each other from the first, and not only once one has been seen.
	Public bool
	// PollTime is how long the API's servers leave a quiet poll unanswered, unless
	// they are set otherwise. Zero means that this is not known.
	PollTime time.Duration
}

// A Mode is the way in which a request may share an answer.
type Mode uint8

const (
	// Undecided leaves it to [Protocol.IsPoll]. Polls then share an answer only if
	// their URLs are the same.
	Undecided Mode = iota
	// Alone must reach the upstream, since its answer depends on when it arrives.
	Alone
	// Poll waits for the log to grow.
	Poll
	// Download reads what the log holds.
	Download
)

// A Page is the part of a resource's log that one answer holds.
type Page struct {
	// Handle is the resource's incarnation. An answer without one is never kept.
	Handle string
	// Schema says how the log is to be read, if the answer says so. It can change
	// while the handle stays.
	Schema string
	// End is the offset from which the client reads on.
	End string
	// Tail says that End was the end of the log. Any other page with an End is
	// finished: it is the same for as long as the handle lives.
	Tail bool
	// Refetch says that the request's handle is dead. Handle is its successor, if
	// that is known.
	Refetch bool
}

// ReadOf asks p what r reads, and settles [Undecided].
func ReadOf(p Protocol, r *http.Request) Read {
	read := p.Read(r)
	switch {
	case read.Mode == Alone, read.Mode == Download:
	case !p.IsPoll(r):
		read.Mode = Alone
	case read.Mode == Undecided:
		read = Read{Mode: Poll, Query: KeyOf(r.URL.Path, r.URL.RawPath, r.URL.RawQuery)}
	}
	return read
}

func (generic) Read(*http.Request) Read     { return Read{} }
func (generic) Page(Answer) Page            { return Page{Tail: true} }
func (generic) Advance(http.Header, string) {}

func (generic) Confirm(r *http.Request, _, _ string) string { return r.URL.RawQuery }

func (generic) Whole(header http.Header, body io.Reader) bool { return wholeIfJSON(header, body) }

// Read leaves out the handle of a request for offset -1, as Electric does. A read
// that is not live and yet has a cursor is a client's forced refresh.
func (electric) Read(r *http.Request) Read {
	var (
		read                 = Read{Mode: Download, Public: true, PollTime: 20 * time.Second}
		text                 = urlText(make(keyText, 0, keyRoom), r)
		name                 = make([]byte, 0, 32)
		live, events, cursor bool
	)
	for p := range params(r.URL.RawQuery) {
		name = appendDecoded(name[:0], p.name, ' ')
		switch string(name) { // the last duplicate wins
		case "offset":
			read.Offset = decode(p.value)
		case "handle":
			read.Handle = decode(p.value)
		case "expired_handle":
			read.Expired = decode(p.value)
		case "cursor":
			read.Cursor, cursor = decode(p.value), true
		case cacheBuster:
			read.Uncached = true
		case "live":
			live = decode(p.value) != "false"
		case "live_sse", "experimental_live_sse":
			events = events || decode(p.value) != "false"
		case "table":
			read.Named = p.value != ""
			text = text.add(p.pair)
		default:
			if roleOf(name) == subset {
				return Read{Mode: Alone}
			}
			text = text.add(p.pair)
		}
	}
	switch {
	case events, read.Offset == "", read.Offset == "now", cursor && !live:
		return Read{Mode: Alone}
	case live:
		read.Mode = Poll
	default:
		read.Fresh = read.Offset == "-1" || read.Offset == "-1_0"
	}
	read.Query = text.key()
	return read
}

func (electric) Page(a Answer) Page {
	_, tail := a.Header["Electric-Up-To-Date"]
	return Page{
		Handle:  first(a.Header["Electric-Handle"]),
		Schema:  first(a.Header["Electric-Schema"]),
		End:     first(a.Header["Electric-Offset"]),
		Tail:    tail,
		Refetch: a.Status == http.StatusConflict,
	}
}

func (e electric) Confirm(r *http.Request, handle, offset string) string {
	_, probe := e.Probe(r)
	return withOffset(e.Check(probe, handle), cmp.Or(offset, "now"))
}

func (electric) Whole(header http.Header, body io.Reader) bool { return wholeIfJSON(header, body) }

func (electric) Advance(header http.Header, sent string) { advance(header, "Electric-Cursor", sent) }

// Read shares only polls from a fixed offset. One from "now" waits for what is
// appended after it has arrived, and a plain read must show its sender's own
// appends.
func (d durableStreams) Read(r *http.Request) Read {
	if !d.IsPoll(r) {
		return Read{Mode: Alone}
	}
	read, offsets := Read{Mode: Poll, Named: true, PollTime: 30 * time.Second}, 0
	text := urlText(make(keyText, 0, keyRoom), r)
	for p := range params(r.URL.RawQuery) {
		switch decode(p.name) {
		case "offset":
			read.Offset = decode(p.value)
			offsets++
		case "cursor":
			read.Cursor = decode(p.value)
		default:
			text = text.add(p.pair)
		}
	}
	// Servers differ in which of two offsets they take, and in where they start without one.
	if offsets != 1 || read.Offset == "" || read.Offset == "now" {
		return Read{Mode: Alone}
	}
	read.Query = text.key()
	return read
}

func (durableStreams) Page(a Answer) Page {
	_, tail := a.Header["Stream-Up-To-Date"]
	return Page{End: first(a.Header["Stream-Next-Offset"]), Tail: tail || a.Status == http.StatusNoContent}
}

func (durableStreams) Advance(header http.Header, sent string) {
	advance(header, "Stream-Cursor", sent)
}

// advance keeps a client's cursors rising, as both protocols' servers do, so that
// it never asks for one URL twice. The cursor in the header may be built on
// anything that another client sent, so it stays only if it is a modest number.
func advance(header http.Header, name, sent string) {
	if len(header[name]) == 0 {
		return
	}
	if own := cursorValue(sent); cursorValue(header[name][0]) <= own {
		header[name] = []string{strconv.FormatUint(own+1, 10)}
	}
}

// cursorValue returns 0 for a text that is not a number below 2⁶².
func cursorValue(text string) uint64 {
	if text == "" || len(text) > 19 { // leading zeros would let it be of any length
		return 0
	}
	n, err := strconv.ParseUint(text, 10, 62)
	if err != nil {
		return 0
	}
	return n
}

// urlText adds r's path as it was sent.
func urlText(text keyText, r *http.Request) keyText { return text.add(r.URL.Path).add(r.URL.RawPath) }

func first(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[0]
}
