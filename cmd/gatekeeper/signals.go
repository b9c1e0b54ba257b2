package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/gatekeeper/gatekeeper/internal/service"
)

// signalContext returns a context that ends on the first SIGINT or SIGTERM. The
// second ends the process at once, with the status that a shell would report.
func signalContext() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		var cause error
		if <-signals == os.Interrupt {
			cause = service.ErrInterrupted
		}
		cancel(cause)
		// Not signal.Reset: as a container's first process we would then ignore it.
		os.Exit(128 + int((<-signals).(syscall.Signal)))
	}()
	return ctx
}

// catchHangups keeps SIGHUP from ending the process. Supervisors and certificate
// tools send it to ask for a reload.
func catchHangups() <-chan os.Signal {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	return hangups
}
