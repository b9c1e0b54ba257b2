// Package middleware is the gate: it decides whether a request creates a
// resource or reads one, and admits it under the matching limit.
//
//	identify ─ resolve ─┬─ exists ──────────────────────────── existing ─┐
//	                    ├─ being created: wait, then resolve again       ├─ acquire, defer release, serve, learn
//	                    └─ unknown: lead its flight ─ policy ─ initial ──┘
//
// [Gate.Handler] is a plain func(http.Handler) http.Handler, for chi or for any
// other router. It keeps these promises:
//
//   - Every call to the next handler for a resource runs under a permit, which
//     one deferred block releases after the last byte, an error, a disconnect or
//     a panic.
//   - A request for a resource that is not known to exist takes an initial
//     permit, whatever the request claims.
//   - A response that has begun is either finished or visibly cut.
//
// Without [Options.Exists] the next handler is called for more than the clients'
// requests: for probes, for health checks, and again for a GET or HEAD that met
// an outage before it had sent anything.
//
// Inside, a visit is one request from arrival to answer, and an exchange is the
// part of a visit that holds one permit.
package middleware
