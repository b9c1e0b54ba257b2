// Package admission hands out permits. It knows nothing of HTTP.
//
// A [Bucket] holds the permits of one [Class]. It keeps three promises:
//
//   - No permit is granted while the bucket is at its limit. A limit may drop
//     below the permits that are out; the excess is never granted again.
//   - A permit comes back exactly once, however often it is released.
//   - Nobody waits while there is room for them.
//
// A bucket with a floor is adaptive: it holds the permits whose work has not
// been answered yet to a tighter limit, its window, which grows for as long as
// more work at once finishes more. Holders report through [Permit.Answered].
//
// Those who are turned away ask [Bucket.RetryAfter] when to come back, and so
// return at the rate at which the bucket serves.
//
// # Order
//
// A backlog takes the same time in any order, but the mean wait is least if the
// jobs that end the most waiting for the least work go first. So each client has
// one vote, which it divides among the jobs that it waits for, and a job's worth
// is its votes over the cost that has been learned for its [Kind].
//
//   - A job that many clients want has many votes. Repeating a request adds none.
//   - A client that waits for a few jobs divides its vote by their cost. Each is
//     then worth one over the work that the client has left, so clients finish
//     one after another.
//   - A client that waits for many, or keeps asking for more, has little to give
//     each, and cannot delay a modest one.
//
// [Priority] comes before worth, and leaves a tenth of the work to those below.
// Within a priority, a quarter of the work goes to the oldest jobs once they have
// waited for ten seconds. A kind that fails or hangs is held to a shrinking share
// of the permits, and a table to the limit that [Bucket.SetTableLimits] gives it.
// While only a few clients have permits, one that has none waits for neither the
// window nor a share.
//
// Jobs are kept in one lane for each kind and rank, and lanes in one tier for
// each rank, all of them heaps. A new cost or a full table thus moves a few lanes
// and no job, and every operation takes logarithmic time.
package admission
