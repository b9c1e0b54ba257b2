// Package fleet makes the initial, subset and table limits totals for many gates,
// and carries epochs and live changes of limits and priorities between them.
//
// There is no leader and no lock. Each replica keeps one row in a shared
// [Database], which says what it holds and what it wants, under a lease on the
// database's clock. Four times a second it reads all rows, and works out its
// own part with the same arithmetic as everybody else.
//
// Fairness comes from that arithmetic; safety does not depend on it, but on two
// orderings:
//
//   - To grow, a replica writes its claim, reads the rows again, and only then
//     uses as much of the claim as the others leave. Of two that claim at once,
//     at least one sees the other.
//   - To shrink, it lowers its gate first, and its row only as the permits come
//     back.
//
// So the permits of replicas with a lease never add up to more than the total.
// One whose lease has run out serves on an even split of the total, which the
// others cannot know: that is the fleet's overshoot.
//
// Nothing here runs on a request's goroutine.
package fleet
