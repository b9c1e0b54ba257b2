// Command bench measures gatekeeper beside other proxies, on Linux.
// Run it with no argument for the list of commands. docs/benchmarks.md has the
// method and the results.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"strings"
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

// A command is one group of measurements.
type command struct {
	name, about string
	run         func(ctx context.Context, args []string) error
}

func commands() []command {
	return []command{
		{"herd", "recovery from a redeploy and from other losses of shapes", runHerd},
		{"harm", "faults that lose few shapes or none, beside no proxy", runHarm},
		{"order", "who is back first, beside HAProxy", runOrder},
		{"switch", "a switch of upstreams under load", runSwitch},
		{"share", "shared and kept answers, beside caches", runShare},
		{"cost", "CPU, memory and delay", runCost},
		{"scale", "a large crowd through a redeploy and a switch", runScale},
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) == 2 && args[0] == "origin" { // The cost command starts this program again.
		return http.ListenAndServe(args[1], cost.NewOrigin())
	}
	usage := []string{"usage: go run ./bench COMMAND [-help]\n"}
	for _, c := range commands() {
		if len(args) > 0 && args[0] == c.name {
			return c.run(ctx, args[1:])
		}
		usage = append(usage, fmt.Sprintf("  %-7s %s", c.name, c.about))
	}
	return errors.New(strings.Join(usage, "\n"))
}
