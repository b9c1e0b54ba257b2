// Command bench measures gatekeeper beside other proxies, on Linux.
//
//	go run ./bench herd    recovery from a redeploy and from other faults
//	go run ./bench cost    CPU, memory and delay
//
// Each takes -help. docs/benchmarks.md has the method and the results.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/gatekeeper/gatekeeper/bench/internal/cost"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) > 0 {
		switch command, args := args[0], args[1:]; command {
		case "herd":
			return runHerd(ctx, args)
		case "cost":
			return runCost(ctx, args)

		// The two commands start this program again for the rest.
		case "trial":
			return runTrial(ctx)
		case "origin":
			return http.ListenAndServe(args[0], cost.NewOrigin())
		}
	}
	return errors.New("usage: go run ./bench herd|cost [-help]")
}
