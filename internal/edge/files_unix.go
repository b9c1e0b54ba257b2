//go:build unix

package edge

import (
	"math"
	"syscall"
)

// FileLimit returns how many files the process may open. Go has already raised
// the soft limit to the hard one.
func FileLimit() int {
	limit := syscall.Rlimit{Cur: math.MaxInt32}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // it fails only on a bad argument
	return int(min(limit.Cur, math.MaxInt32))
}
