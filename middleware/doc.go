// Package middleware is the gate: it decides whether a request creates a
// resource or reads one, and admits it under the matching limit.
//
//	resolve ─ classify ─ acquire ─ defer release ─ serve ─ decide ─┐
//	   └──────────────────── resolve again ────────────────────────┘
//
// [Gate.Handler] is a plain func(http.Handler) http.Handler, for chi or for any
// other router. It keeps these promises:
//
//   - Every call to the next handler for a resource runs under a permit, which
//     one deferred block releases after the last byte, an error, a disconnect or
//     a panic.
//   - A request that may create a resource takes an initial permit, whatever it
//     claims, unless the answers to others of its kind show that it will not.
//   - A response that has begun is either finished or visibly cut.
//
// Without [Options.Exists] the next handler is called for more than the clients'
// requests: for probes, and again for a request that met an outage before it had
// sent anything. It is never called with a path or a method that its route was not
// mounted for.
//
// Inside, a request lasts from arrival to answer, and an attempt is the part of it
// that holds one permit. Read request.go and attempt.go first.
package middleware
