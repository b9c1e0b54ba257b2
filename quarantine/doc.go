// Package quarantine is a policy for the gate's hook that refuses the few
// clients who cause most of the expensive work.
//
// It keeps two kinds of token bucket. One for each pair of shape and client
// pays for creations that fail through the shape's own fault. One for each
// client pays for new shapes. Both are off until they are given a burst.
//
// The gate asks the policy only about requests that would lead a creation, so
// a quarantined client still reads a shape that exists.
//
// A spent token comes back by time, by [Policy.Lift] or by a change of the
// limits, and never by eviction. Budgets live in memory: a restart refills them.
package quarantine
