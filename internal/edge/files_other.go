//go:build !unix

package edge

import "math"

// FileLimit returns how many files the process may open. This system sets no limit.
func FileLimit() int { return math.MaxInt32 }
