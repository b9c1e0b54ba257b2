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
  gatekeeper [serve]    Stand in front of the upstream
  gatekeeper demo       Run the gate with a simulated Electric and its clients
  gatekeeper status     Show the state of a running gate
  gatekeeper warm       Create the recorded shapes on a new upstream
  gatekeeper --version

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

func dispatch(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return runServe(ctx, nil)
	}
	switch command, args := strings.ToLower(args[0]), args[1:]; command {
	case "serve":
		return runServe(ctx, args)
	case "demo":
		return runDemo(ctx, args)
	case "status":
		return runStatus(ctx, args)
	case "warm":
		return runWarm(ctx, args)
	case "version", "--version", "-version", "-v":
		fmt.Println("gatekeeper", version())
		return nil
	case "help":
		if len(args) > 0 {
			return dispatch(ctx, []string{args[0], "--help"})
		}
		return runServe(ctx, []string{"--help"})
	case "--help", "-help", "-h":
		return runServe(ctx, []string{"--help"})
	default:
		name, _, _ := strings.Cut(command, "=") // the value of a flag may be a credential
		return fmt.Errorf("%q is not a command; there are serve, demo, status and warm\n%w", name, errNoFlags)
	}
}

var errNoFlags = errors.New("settings are environment variables, which gatekeeper --help lists")

func printHelp() {
	fmt.Print(usage)
	config.WriteHelp(os.Stdout)
}

// version returns the release, or else what the go command recorded of the source.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		return info.Main.Version
	}
	return release
}
