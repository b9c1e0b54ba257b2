// Package admission hands out permits. It knows nothing of HTTP.
//
// A [Bucket] holds the permits of one [Class]. It keeps three promises:
//
//   - No permit is granted while the bucket is at its limit. A limit may drop
//     below the permits that are out; the excess is never granted again.
//   - A permit comes back exactly once, however often it is released.
//   - Nobody waits while there is room, and clients that wait are served in
//     turn, each in its own order.
//
// A bucket with a floor is adaptive: it holds the permits whose work has not
// been answered yet to a tighter limit, its window, which follows the latency
// that holders report through [Permit.Answered].
//
// Those who are turned away ask [Bucket.RetryAfter] when to come back, and so
// return at the rate at which the bucket serves.
package admission
