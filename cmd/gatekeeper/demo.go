package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/term"

	"github.com/gatekeeper/gatekeeper/internal/config"
	"github.com/gatekeeper/gatekeeper/internal/demo"
	"github.com/gatekeeper/gatekeeper/internal/service"
)

// maxDemoClients keeps the demo, which holds both ends of three connections a
// client, within 20,000 descriptors.
const maxDemoClients = 3000

const demoUsage = `Usage: gatekeeper demo [--clients N] [--snapshot DURATION] [--live]

Starts a simulated Electric, its clients and the gate. Plays a redeploy with and
without the gate, and then runs on until Ctrl-C.

The gate takes its settings as usual, but for the upstream, TLS, the state and
how clients are named.

`

func runDemo(ctx context.Context, args []string) error {
	opts, err := parseDemoFlags(args)
	if err != nil {
		return err
	}
	show, err := demo.New(opts)
	if err != nil {
		return err
	}
	defer show.Close()

	settings, err := demoSettings(show.UpstreamURL())
	if err != nil {
		return err
	}
	cfg, logger, err := loadConfig(settings...)
	if err != nil {
		return err
	}
	parts, ctx := errgroup.WithContext(ctx)
	var s *service.Service
	s, err = service.New(service.Options{
		Config:      cfg,
		Logger:      logger,
		Version:     version(),
		MemoryLimit: memoryLimit(),
		Redeploy:    show.Redeploy,
		SwitchDemo:  func() error { return show.Switch(ctx, s.Shards()[0].Cutover()) },
		Started: func(listenURL, adminURL string) {
			parts.Go(func() error { return show.Run(ctx, listenURL, adminURL) })
		},
	})
	if err != nil {
		return err
	}
	defer s.Close()

	parts.Go(func() error { return s.Run(ctx) })
	return parts.Wait()
}

func parseDemoFlags(args []string) (demo.Options, error) {
	animate := term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("TERM") != "dumb"
	opts := demo.Options{Out: os.Stdout, Animate: animate, Colour: animate && os.Getenv("NO_COLOR") == ""}
	flags := flag.NewFlagSet("demo", flag.ContinueOnError)
	flags.IntVar(&opts.Clients, "clients", 900, "how many clients")
	flags.DurationVar(&opts.Snapshot, "snapshot", 500*time.Millisecond, "how long the mean shape takes to create")
	live := flags.Bool("live", false, "skip the redeploy at the start")
	err := parseFlags(flags, demoUsage, args)
	switch {
	case err != nil:
	case opts.Clients < 1 || opts.Clients > maxDemoClients:
		err = fmt.Errorf("--clients must be from 1 to %d", maxDemoClients)
	case opts.Snapshot < 0 || opts.Snapshot > 10*time.Second:
		err = errors.New("--snapshot must be from 0s to 10s")
	}
	opts.Compare = !*live
	return opts, err
}

// demoSettings returns what the demo lays over the environment. A shell that is
// set up for a real gate must not lead it to a real upstream, store or fleet.
func demoSettings(upstream string) ([]string, error) {
	settings := []string{
		"UPSTREAM_URL=" + upstream, "UPSTREAM_CA_FILE=", "PROTOCOL=", "IGNORE_PARAMS=", "TLS_CERT_FILE=", "TLS_KEY_FILE=",
		"STATE_URL=", "WARM=", "WARM_SECRET=", "FLEET=", "SHUTDOWN_DELAY=0s", "SHUTDOWN_GRACE=0s",
		"UPSTREAMS=", "ROUTE_BY=", "HEALTH_PATH=", "KEY_HEADERS=", "TRUSTED_PROXIES=127.0.0.1,::1", "CLIENT_HEADER=" + demo.ClientHeader,
	}
	unset := func(name string) bool { return os.Getenv(config.Prefix+name) == "" }
	if unset("LOG_LEVEL") && unset("LOG_FORMAT") && unset("ACCESS_LOG") {
		settings = append(settings, "LOG_LEVEL=error") // log lines would tear the picture
	}

	defaults, _, err := config.Load(nil)
	for name, addr := range map[string]config.Address{"LISTEN_ADDR": defaults.ListenAddr, "ADMIN_ADDR": defaults.AdminAddr} {
		if unset(name) && taken(addr) {
			settings = append(settings, name+"=127.0.0.1:0")
		}
	}
	for i := range settings {
		settings[i] = config.Prefix + settings[i]
	}
	return settings, err
}

func taken(addr config.Address) bool {
	listener, err := net.Listen("tcp", string(addr))
	if err == nil {
		listener.Close()
	}
	return err != nil
}
