package collapse

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// The members that the collapser adds to Cache-Status (RFC 9211).
var (
	statusHit       = []string{"gatekeeper; hit"}
	statusCollapsed = []string{"gatekeeper; fwd=miss; collapsed"}
	statusMiss      = []string{"gatekeeper; fwd=miss"}
	statusStored    = []string{"gatekeeper; fwd=miss; stored"}
)

// About what an answer, and each field of its header, takes beside its text.
const (
	answerOverhead = 1024
	fieldOverhead  = 96
)

// An answer is a response in memory. Only its leader sees it before it is whole.
type answer struct {
	status int
	fields []headerField // what the next handler set, but for what tells of one request
	page   protocol.Page
	body   body
	varies http.Header // the leader's values of the ignored headers on which it depends

	checked sync.Once
	intact  bool

	uncached  bool      // no cache further in can have given it
	asked     evidence  // of its own request
	born      time.Time // from when its Age counts
	staleAt   time.Time // as its headers say
	keepUntil time.Time

	// During a switch, the handle that the leader had dropped chose the instance.
	switching bool
	expired   string

	// Guarded by the collapser's mutex.
	size    int64       // as charged to the cache
	holders int         // its clients, and the flight that writes it
	expiry  *time.Timer // set while it is kept
}

type headerField struct {
	name   string
	values []string
}

// newAnswer returns an answer with no body yet, which the caller holds. Fields that
// were set before the collapser, in outer, stay with the leader.
func (c *Collapser) newAnswer(v *verdict, q *request, header, outer http.Header) *answer {
	a := &answer{
		status: v.status, page: v.page, asked: v.asked, born: v.asked.at, uncached: q.read.Uncached,
		switching: v.switching, holders: 1, fields: make([]headerField, 0, len(header)+1),
	}
	values := make([]string, 0, len(header))
	for name, own := range header {
		before, wasSet := outer[name]
		if len(own) >= len(before) && slices.Equal(own[:len(before)], before) {
			own = own[len(before):]
		}
		if (!wasSet || len(own) > 0) && c.rules.replays(name) {
			values = append(values, own...)
			a.fields = append(a.fields, headerField{name, slices.Clip(values[len(values)-len(own):])})
		}
	}
	date, err := http.ParseTime(header.Get("Date"))
	switch {
	case len(header["Date"]) == 0:
		a.fields = append(a.fields, headerField{"Date", []string{v.received.UTC().Format(http.TimeFormat)}})
	case err == nil && a.born.Sub(date) > time.Second: // a date is rounded down
		a.born = date
	}
	for _, name := range v.varies {
		if a.varies == nil {
			a.varies = make(http.Header)
		}
		a.varies[name] = slices.Clone(q.Header[name])
	}
	a.staleAt = a.born.Add(v.lifetime)
	a.keepUntil = a.staleAt
	if a.page.Tail {
		a.keepUntil = v.asked.at.Add(min(v.lifetime, confirmedFor))
	}
	if a.switching {
		a.expired = q.read.Expired
	}
	return a
}

// headSize returns about how much memory the answer takes without its body.
func (a *answer) headSize() int64 {
	size := answerOverhead
	for _, f := range a.fields {
		size += fieldOverhead + len(f.name)
		for _, value := range f.values {
			size += len(value)
		}
	}
	return int64(size)
}

// field returns the first value of a header field.
func (a *answer) field(name string) string {
	for _, f := range a.fields {
		if f.name == name && len(f.values) > 0 {
			return f.values[0]
		}
	}
	return ""
}

// suits reports whether the answer to another request is right for q.
func (a *answer) suits(q *request) bool {
	for name, values := range a.varies {
		if !slices.Equal(q.Header[name], values) {
			return false
		}
	}
	if q.read.Uncached && q.read.Mode == protocol.Download && a.page.Tail && !a.uncached {
		return false
	}
	if a.switching && q.read.Fresh && q.read.Expired != a.expired {
		return false
	}
	return q.read.Expired == "" || q.read.Expired != a.page.Handle
}

// unmodifiedFor reports whether q's If-None-Match names the answer. Tags are compared
// weakly, and with or without their quotes, as Electric compares them.
func (a *answer) unmodifiedFor(q *request) bool {
	tags := q.Header["If-None-Match"]
	if len(tags) == 0 || a.status != http.StatusOK {
		return false
	}
	bare := func(tag string) string { return strings.Trim(strings.TrimPrefix(tag, "W/"), `"`) }
	own := bare(a.field("Etag"))
	for tag := range tokens(tags) {
		if tag == "*" || own != "" && bare(tag) == own {
			return true
		}
	}
	return false
}

// copyHeader adds the answer's fields to a client's own. It shares their slices, which
// have no room to be appended to in place.
func (a *answer) copyHeader(h http.Header) {
	for _, f := range a.fields {
		if f.name == "Vary" {
			addValues(h, f.name, f.values)
		} else {
			h[f.name] = f.values
		}
	}
	h["Age"] = []string{strconv.Itoa(int(time.Since(a.born) / time.Second))}
}

func addValues(h http.Header, name string, values []string) {
	if own := h[name]; len(own) > 0 {
		values = slices.Concat(own, values)
	}
	h[name] = values
}
