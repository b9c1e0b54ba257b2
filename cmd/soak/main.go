// Soak runs gatekeeper under mixed traffic and faults on loopback, and reports
// whether it lost, crossed or kept anything. It exits with 1 if it did.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
	"github.com/gatekeeper/gatekeeper/internal/testkit/soak"
)

func main() {
	var opts soak.Options
	flag.StringVar(&opts.Binary, "binary", "", "the gatekeeper to test (default: built from the module in the working directory)")
	flag.DurationVar(&opts.Duration, "duration", 30*time.Minute, "how long the traffic lasts; an interrupt ends it early")
	flag.IntVar(&opts.Clients, "clients", 600, "clients, over all three protocols")
	flag.DurationVar(&opts.Think, "think", 2*time.Second, "a client's mean pause between requests")
	flag.DurationVar(&opts.FaultEvery, "fault-every", 5*time.Second, "mean time between faults, for each protocol")
	flag.Int64Var(&opts.MemoryCap, "memory-cap", 0, "most MiB that each gate may map (default: no cap)")
	flag.Uint64Var(&opts.Seed, "seed", 1, "decides the traffic and the faults")
	flag.Parse()
	opts.MemoryCap <<= 20

	if err := run(opts); err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func run(opts soak.Options) error {
	if flag.NArg() > 0 {
		return fmt.Errorf("%q is not a flag; -help lists them", flag.Arg(0))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	context.AfterFunc(ctx, stop) // a second interrupt ends it at once

	if opts.Binary == "" {
		dir, err := os.MkdirTemp("", "soak")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		if opts.Binary, err = gatetest.Build(ctx, dir); err != nil {
			return err
		}
	}
	fmt.Printf("Soaking for %v with %d clients and seed %d.\n\n", opts.Duration, opts.Clients, opts.Seed)
	report, err := soak.Run(ctx, opts)
	if err != nil {
		return err
	}
	fmt.Print(report)
	return report.Err()
}
