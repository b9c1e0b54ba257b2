package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/config"
	"github.com/gatekeeper/gatekeeper/internal/simulation"
)

// maxSimulatedClients keeps the connections of the clients and of two instances
// within 20,000 descriptors.
const maxSimulatedClients = 5000

const simulateUsage = `Usage: gatekeeper simulate [--clients N] [--shared-storage] [FLAG...]

Runs a simulated Electric on loopback until Ctrl-C: two instances on one database,
in which every table exists and is written to. To try a switch, run

  gatekeeper simulate --clients 600

and in another terminal

  gatekeeper &
  gatekeeper switch --to http://127.0.0.1:3001

Type "stop 1" or "start 1" to stop or start an instance.

`

func runSimulate(ctx context.Context, args []string) error {
	opts, err := parseSimulateFlags(args)
	if err != nil {
		return err
	}
	s, err := simulation.Start(opts)
	if err != nil {
		return fmt.Errorf("%w; choose another port with --port", err)
	}
	defer s.Close()
	allowBackgroundReads()
	s.Run(ctx, os.Stdin)
	return nil
}

func parseSimulateFlags(args []string) (simulation.Options, error) {
	opts := simulation.Options{Out: os.Stdout}
	flags := flag.NewFlagSet("simulate", flag.ContinueOnError)
	flags.IntVar(&opts.Port, "port", 3000, "the first instance's port; the second takes the next, and 0 takes free ones")
	flags.IntVar(&opts.Instances, "instances", 2, "how many instances, 1 or 2")
	flags.BoolVar(&opts.SharedStorage, "shared-storage", false, "have the second instance wait, read-only, to take over the first one's shapes")
	flags.DurationVar(&opts.Snapshot, "snapshot", 250*time.Millisecond, "how long a shape takes to create")
	flags.IntVar(&opts.Pool, "pool", 16, "how many shapes an instance creates at once")
	flags.DurationVar(&opts.WriteEvery, "write-every", time.Second, "how often each table is written to; 0s for never")
	flags.IntVar(&opts.Clients, "clients", 0, "how many clients follow a shape of their own through the gate")
	gate := flags.String("gate", "http://127.0.0.1:8080", "the `URL` to which the clients connect, on loopback")
	if err := parseFlags(flags, simulateUsage, args); err != nil {
		return opts, err
	}
	if !strings.Contains(*gate, "://") {
		*gate = "http://" + *gate
	}
	var err error
	switch opts.Gate, err = config.ParseUpstream(*gate); {
	case err != nil, opts.Gate.Scheme != "http", !isLoopback(opts.Gate.Hostname()):
		return opts, errors.New("--gate must be an http:// URL on loopback, such as http://127.0.0.1:8080")
	case opts.Instances < 1 || opts.Instances > 2:
		return opts, errors.New("--instances must be 1 or 2")
	case opts.Port < 0 || opts.Port > 65536-opts.Instances:
		return opts, fmt.Errorf("--port must be from 0 to %d", 65536-opts.Instances)
	case opts.Snapshot < 0 || opts.Snapshot > 30*time.Second:
		return opts, errors.New("--snapshot must be from 0s to 30s, after which Electric gives up")
	case opts.Pool < 1:
		return opts, errors.New("--pool must be at least 1")
	case opts.WriteEvery != 0 && opts.WriteEvery < 10*time.Millisecond:
		return opts, errors.New("--write-every must be 0s, or at least 10ms")
	case opts.Clients < 0 || opts.Clients > maxSimulatedClients:
		return opts, fmt.Errorf("--clients must be from 0 to %d", maxSimulatedClients)
	}
	return opts, nil
}

func isLoopback(host string) bool {
	addr, _ := netip.ParseAddr(host) // a name gives the zero Addr
	return host == "localhost" || addr.IsLoopback()
}
