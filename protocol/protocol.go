// Package protocol holds all that the gate knows of an API: which resource a
// request means, how to ask whether it exists, and what an answer says of it.
//
// [Electric], [DurableStreams] and [Generic] are built in. To write another,
// embed the closest of them and replace the methods that differ.
//
// One rule outranks the rest: two resources never share a [Key]. A resource that
// gets two keys only costs a wait, but a shared key lets a creation pass as a
// read.
package protocol

import "net/http"

// A Protocol describes one API. Its methods are called concurrently, and must
// neither block nor read a request's body.
type Protocol interface {
	Sharer
	// Identify says which resource r means, and what r does with it.
	Identify(r *http.Request) Request
	// IsPoll reports whether r may get no answer until its resource changes. It
	// is asked of every request, so it should be much cheaper than Identify.
	IsPoll(r *http.Request) bool
	// Probe returns the method and query of a request to r's path that is
	// answered as soon as r's resource exists, or is known not to, and that no
	// cache can answer. It is sent with r's credentials, and without a body.
	Probe(r *http.Request) (method, rawQuery string)
	// Check turns a probe's query into one that is answered at once if the
	// resource lives under handle.
	Check(probe, handle string) (rawQuery string)
	// Follow returns the query of the next GET on the way to the end of a
	// creation that goes on after its headers, or false once that is over. It is
	// given the query of a check and the last answer, which at first is zero.
	Follow(check string, last Answer) (rawQuery string, more bool)
	// Learn says what an answer shows of the resource that it is about.
	Learn(a Answer) Lesson
	// Empty returns an answer to a poll or a stream that says nothing of the
	// resource, and has the client make a new request, with new credentials if it
	// has any. Denied says that the upstream has refused the present ones. It
	// reports false if the API has no such answer, or if r's client has come back
	// from one with the very credentials that were denied.
	Empty(r *http.Request, denied bool) (_ Answer, ok bool)
	// Resumable reports whether r's client loses and repeats nothing if the stream
	// of events that answers r ends now. It is given the start of the last event
	// that was no comment, which is empty before the first.
	Resumable(r *http.Request, header http.Header, event []byte) bool
	// HealthCheck returns the method and path of a cheap request that needs no
	// credentials.
	HealthCheck() (method, path string)
	// Health reads the answer to that request.
	Health(a Answer) Health
}

// A Request is what a protocol makes of an HTTP request.
type Request struct {
	// Key identifies the resource.
	Key Key
	// Name is how operators see the resource: its table or its path. It is the
	// client's text, and holds no credential.
	Name string
	// Table is the resource's table, spelled by [TableName], where the protocol
	// has tables. Subquery says that its filter reads other tables. Resources
	// that agree in both tend to cost the same, and to be lost together.
	Table    string
	Subquery bool
	// Handle is the incarnation of the resource that the client believes in, and
	// Expired one that it has been told to drop.
	Handle, Expired string
	// Kind is what the request does.
	Kind Kind
	// Probe says that the request's own answer is no sign that a creation is
	// over, because it may come too early or very late. A probe goes first.
	Probe bool
	// Tentative says that the request succeeds even if its creation has failed.
	Tentative bool
	// Fresh says that the request takes whichever handle the resource has.
	Fresh bool
	// Lasting says that the request is a poll or a stream.
	Lasting bool
	// Opaque says that nothing tells whether an upstream that is slow to answer
	// is creating, or only waiting for news or for the request's body.
	Opaque bool
}

// A Kind is what a request does with its resource.
type Kind uint8

const (
	// Use reads or writes the resource, and may create it.
	Use Kind = iota
	// Subset is a Use that queries the database even if the resource exists.
	Subset
	// Delete removes the resource, and needs no permit.
	Delete
	// Pass concerns no resource, and needs no permit.
	Pass
	// Inert uses the resource, and cannot create it.
	Inert
)

// An Answer is the upstream's response. Body holds the start of the body of an
// error and of a health check's answer; otherwise it may be empty.
type Answer struct {
	Status int
	Header http.Header
	Body   []byte
}

// A Lesson is what an answer shows of a resource.
type Lesson struct {
	Verdict Verdict
	// Handle is the incarnation that the answer names, if any.
	Handle string
}

// A Verdict is the state of a resource, as far as one answer tells.
type Verdict uint8

const (
	// Unknown says nothing of the resource.
	Unknown Verdict = iota
	// Exists says that the resource is ready to be read.
	Exists
	// Moved says that the client's handle is not the resource's. The resource
	// may be only just begun.
	Moved
	// Gone says that the resource is absent or broken.
	Gone
	// Busy says that the upstream's own admission control turned the request
	// away before it looked.
	Busy
)

// Health is the state of the upstream.
type Health uint8

const (
	// Up serves everything.
	Up Health = iota
	// ReadOnly serves what exists, and cannot create.
	ReadOnly
	// Down serves nothing.
	Down
)

// String returns "up", "read-only" or "down".
func (h Health) String() string { return [...]string{Up: "up", ReadOnly: "read-only", Down: "down"}[h] }

// MarshalText encodes the health as its name.
func (h Health) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

// Unavailable reports whether the answer is one that gateways give for a backend
// that they cannot reach: a 502, 503 or 504, or a CDN's 520 to 530.
func (a Answer) Unavailable() bool {
	return a.Status >= http.StatusBadGateway && a.Status <= http.StatusGatewayTimeout || a.Status >= 520 && a.Status <= 530
}

// Unserved reports whether the answer may come from something that has lost its
// backend. Some routers and tunnels say that with a 404 or a 500.
func (a Answer) Unserved() bool {
	return a.Status >= http.StatusInternalServerError || a.Status == http.StatusNotFound
}

// Overloaded reports whether a status is one that too much load may cause. It says
// nothing of the request, only that it could not be served just now.
func Overloaded(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests
}

// verdict is what a status means in any API.
func (a Answer) verdict() Verdict {
	switch s := a.Status; {
	case s/100 == 2, s == http.StatusNotModified, s == http.StatusSwitchingProtocols:
		return Exists
	case s/100 == 5, s == http.StatusNotFound, s == http.StatusGone:
		return Gone
	default:
		return Unknown
	}
}
