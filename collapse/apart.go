package collapse

import (
	"cmp"
	"hash/maphash"
	"maps"
	"slices"
	"strings"

	"github.com/gatekeeper/gatekeeper/protocol"
)

// Header names are client input, so these bound how many are counted, and their length.
const (
	maxApart     = 64
	maxApartName = 64
)

// seed is for hashes that stand for a long text.
var seed = maphash.MakeSeed()

// A comparison finds the headers that keep a poll from sharing another's answer.
type comparison struct {
	url    position
	fields []field  // those that count
	apart  []string // the names under which the poll is counted
}

// A field stands for a header without holding its values, which may be credentials.
type field struct {
	name string
	sum  uint64
}

// compareLocked counts f under each header in which it differs from another poll for
// the same URL. If it knows of none, later polls are compared with f.
func (f *flight) compareLocked(q *request) {
	own := &f.headers
	own.url = position{audience: q.read.Query, handle: f.at.handle, offset: f.at.offset}
	for name, values := range q.Header {
		if f.c.rules.counts(name, values, q.read) || slices.Contains(q.vary, name) {
			own.fields = append(own.fields, field{name, maphash.String(seed, strings.Join(values, "\n"))})
		}
	}
	other := f.c.polls[own.url]
	if other == nil {
		f.c.polls[own.url] = f
		return
	}
	for _, name := range differing(own.fields, other.headers.fields) {
		if apart := f.c.apart; len(name) <= maxApartName && (apart[name] > 0 || len(apart) < maxApart) {
			apart[name]++
			own.apart = append(own.apart, name)
		}
	}
}

// uncountLocked undoes compareLocked.
func (f *flight) uncountLocked() {
	if f.at.live && f.c.polls[f.headers.url] == f {
		delete(f.c.polls, f.headers.url)
	}
	for _, name := range f.headers.apart {
		if f.c.apart[name]--; f.c.apart[name] == 0 {
			delete(f.c.apart, name)
		}
	}
}

// differing returns the names of the fields that are not alike in both.
func differing(a, b []field) []string {
	sums := make(map[string]uint64, len(a))
	for _, f := range slices.Concat(a, b) {
		sums[f.name] ^= f.sum
	}
	maps.DeleteFunc(sums, func(_ string, sum uint64) bool { return sum == 0 })
	return slices.Collect(maps.Keys(sums))
}

// mostApartLocked returns the header that keeps the most polls apart. Among equals it
// takes one that cannot be ignored, since ignoring the others would gain nothing.
func (c *Collapser) mostApartLocked() Apart {
	var most Apart
	for _, name := range slices.Sorted(maps.Keys(c.apart)) {
		ignored := c.rules.ignores(name, protocol.Read{Named: true}) // and yet it counts: the upstream varies on it
		next := Apart{Header: name, Polls: c.apart[name], Ignorable: c.rules.ignorable(name) && !ignored}
		if order := cmp.Compare(next.Polls, most.Polls); order > 0 || order == 0 && most.Ignorable && !next.Ignorable {
			most = next
		}
	}
	return most
}
