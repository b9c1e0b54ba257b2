// Gatekeeper is an admission-control reverse proxy for sync APIs such as
// Electric. Run "gatekeeper --help" for its commands and settings.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/gatekeeper/gatekeeper/internal/config"
)

const usage = `Gatekeeper paces the creation of shapes in a sync service, and keeps reads fast.

Usage:
%s  gatekeeper --version

"gatekeeper COMMAND --help" lists the flags of a command.

Settings are environment variables, shown here with their defaults. The standard
OTEL_* variables configure tracing: OTEL_EXPORTER_OTLP_ENDPOINT turns it on.
`

// release is the version of a release build, set by the linker.
var release string

func main() {
	err := dispatch(signalContext(), os.Args[1:])
	if err == nil || errors.Is(err, flag.ErrHelp) {
		return
	}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		fmt.Fprintln(os.Stderr, "gatekeeper:", line)
	}
	os.Exit(1)
}

// A command is the first argument.
type command struct {
	name    string
	run     func(ctx context.Context, args []string) error
	summary string
}

func commands() []command {
	return []command{
		{"serve", runServe, "Stand in front of the upstream (the default)"},
		{"status", runStatus, "Show the state of a running gate"},
		{"explain", runExplain, "Tell which key a URL has, and what the gate believes of it"},
		{"switch", runSwitch, "Move a running gate to another upstream"},
		{"warm", runWarm, "Create the recorded shapes on a new upstream"},
		{"shapes", runShapes, "List, export, import or forget the recorded shapes"},
		{"demo", runDemo, "Run the gate with a simulated Electric and its clients"},
		{"simulate", runSimulate, "Run the simulated Electric alone, to try a switch"},
	}
}

func dispatch(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return runServe(ctx, nil)
	}
	name, args := strings.ToLower(args[0]), args[1:]
	switch name {
	case "version", "--version", "-version", "-v":
		fmt.Println("gatekeeper", version())
		return nil
	case "help":
		if len(args) > 0 {
			return dispatch(ctx, []string{args[0], "--help"})
		}
		fallthrough
	case "--help", "-help", "-h":
		printHelp()
		return nil
	}
	var names []string
	for _, c := range commands() {
		if c.name == name {
			return c.run(ctx, args)
		}
		names = append(names, c.name)
	}
	name, _, _ = strings.Cut(name, "=") // the value of a flag may be a credential
	return fmt.Errorf("%q is not a command; there are %s\n%w", name, strings.Join(names, ", "), errNoFlags)
}

var errNoFlags = errors.New("settings are environment variables, which gatekeeper --help lists")

func printHelp() {
	var list strings.Builder
	for _, c := range commands() {
		fmt.Fprintf(&list, "  gatekeeper %-10s %s\n", c.name, c.summary)
	}
	fmt.Printf(usage, &list)
	config.WriteHelp(os.Stdout)
}

// version returns the release, or else what the go command recorded of the source.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		return info.Main.Version
	}
	return release
}
