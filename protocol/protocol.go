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
	// Identify says which resource r means, and what r does with it.
	Identify(r *http.Request) Request
	// IsPoll reports whether r may get no answer until its resource changes. It
	// is asked of every request, so it should be much cheaper than Identify.
	IsPoll(r *http.Request) bool
	// Probe returns the method and query of a request to r's path that is
	// answered as soon as r's resource exists, or is known not to. It is sent
	// with r's credentials, and without a body.
	Probe(r *http.Request) (method, rawQuery string)
	// Learn says what an answer shows of the resource that it is about.
	Learn(a Answer) Lesson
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
	// Handle is the incarnation of the resource that the client believes in.
	Handle string
	// Kind is what the request does.
	Kind Kind
	// Probe says that the request's own answer is no sign that a creation is
	// over, because it may come too early or very late. A probe goes first.
	Probe bool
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
)

// An Answer is the upstream's response. Body holds the start of the body of a
// 502, 503 or 504 and of a health check's answer; otherwise it may be empty.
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

// Unavailable reports whether the answer is a 502, 503 or 504, which may be about
// the whole upstream rather than about one request.
func (a Answer) Unavailable() bool {
	return a.Status >= http.StatusBadGateway && a.Status <= http.StatusGatewayTimeout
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
