package switchover

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/gatekeeper/gatekeeper/bench/internal/peer"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

//go:embed haproxy.cfg
var haproxyConfig string

// A front is a proxy before the old instance, and its way to the new one.
type front struct {
	*peer.Process
	swap func(context.Context) error
	stop func()
}

func start(ctx context.Context, name, from, to string, opts Options) (*front, error) {
	options := peer.Options{Upstream: strings.TrimPrefix(from, "http://"), Cap: 2 * pool, Binary: opts.Binary, Settings: opts.Settings}
	if name != peer.Gatekeeper {
		return startHAProxy(ctx, name, to, options)
	}
	p, err := peer.Start(ctx, name, options)
	if err != nil {
		return nil, err
	}
	return &front{Process: p, stop: p.Stop, swap: func(ctx context.Context) error {
		cmd := exec.CommandContext(ctx, opts.Binary, "switch", "--to", to, "--addr", p.Gate.AdminURL)
		cmd.Env, cmd.Stderr = gatetest.Environ(opts.Settings...), os.Stderr
		if opts.Verbose {
			cmd.Stdout = os.Stderr
		}
		return cmd.Run()
	}}, nil
}

func startHAProxy(ctx context.Context, name, to string, options peer.Options) (*front, error) {
	dir, err := os.MkdirTemp("", "gatekeeper-bench-")
	if err != nil {
		return nil, err
	}
	socket := filepath.Join(dir, "admin.sock")
	options.Config = strings.NewReplacer("SOCKET", socket, "TARGET", strings.TrimPrefix(to, "http://")).Replace(haproxyConfig)
	p, err := peer.Start(ctx, name, options)
	if err != nil {
		os.RemoveAll(dir)
		return nil, err
	}
	return &front{
		Process: p,
		stop: func() {
			p.Stop()
			os.RemoveAll(dir)
		},
		swap: func(ctx context.Context) error {
			return command(ctx, socket, "enable server first/new; enable server rest/new; disable server first/old; disable server rest/old")
		},
	}, nil
}

// command uses HAProxy's runtime API, which says nothing if all went well.
func command(ctx context.Context, socket, line string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := fmt.Fprintln(conn, line); err != nil {
		return err
	}
	answer, err := io.ReadAll(conn)
	if complaint := strings.TrimSpace(string(answer)); complaint != "" {
		return fmt.Errorf("haproxy: %s", complaint)
	}
	return err
}
