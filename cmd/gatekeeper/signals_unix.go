//go:build unix

package main

import (
	"os/signal"
	"syscall"
)

// allowBackgroundReads makes a background job's read of its terminal fail. It
// would otherwise suspend the process.
func allowBackgroundReads() { signal.Ignore(syscall.SIGTTIN) }
