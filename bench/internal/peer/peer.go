// Package peer runs gatekeeper and the proxies that it is compared with, each as
// a real process on loopback, and reads what they use. It needs Linux.
package peer

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"strings"

	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

// The peers, by their names in flags and tables.
const (
	Gatekeeper    = "gatekeeper"
	Direct        = "none" // no proxy: clients talk to the upstream
	Nginx         = "nginx"
	HAProxy       = "haproxy"
	HAProxyReplay = "haproxy-replay" // also resends what was cut or failed
	Traefik       = "traefik"
	Caddy         = "caddy"
	Varnish       = "varnish"
	NetHTTP       = "net/http" // no proxy: a Go server that answers from memory
)

// Title returns a peer's name as a chart shows it.
func Title(name string) string {
	return cmp.Or(map[string]string{Direct: "no proxy", HAProxy: "HAProxy", HAProxyReplay: "HAProxy, replay"}[name], name)
}

// FirstRequests is the usual [Options.Cap]: twice Electric's pool.
const FirstRequests = 32

// Options says what a peer is to do.
type Options struct {
	Upstream    string   // host:port
	Cap         int      // for nginx and HAProxy: requests with offset=-1 at once
	Collapse    bool     // for nginx and Varnish: share identical requests
	LargeBodies bool     // for nginx: buffers to suit
	Collector   string   // base URL to which every request's trace is sent
	CPU         string   // the core to run on; any if empty
	Binary      string   // gatekeeper's
	Settings    []string // gatekeeper's, where they are not the defaults

	// Config, if set, replaces the peer's file in conf. It is a text/template that
	// sees these options, and .Listen (host:port), .Dir (for files) and .Replay.
	Config string
	// Args are added to the command line of a peer other than gatekeeper.
	Args []string
}

// Process is a running peer.
type Process struct {
	Addr string         // where clients connect
	Gate *gatetest.Gate // nil for any other peer
	Stop func()         // ends the process, waits for it and removes its files

	pid int
}

// Start runs the named peer and waits until it accepts connections.
func Start(ctx context.Context, name string, opts Options) (p *Process, err error) {
	switch name {
	case Direct:
		return &Process{Addr: opts.Upstream, Stop: func() {}}, nil
	case Gatekeeper:
		p, err = startGate(ctx, opts)
	default:
		p, err = startOther(name, opts)
	}
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	return p, nil
}

func startGate(ctx context.Context, opts Options) (*Process, error) {
	settings := []string{"UPSTREAM_URL=http://" + opts.Upstream}
	if opts.Collector != "" {
		// Traefik always compresses its exports.
		settings = append(settings, "OTEL_EXPORTER_OTLP_ENDPOINT="+opts.Collector, "OTEL_EXPORTER_OTLP_COMPRESSION=gzip")
	}
	gate, err := gatetest.Start(ctx, opts.pin(context.Background(), opts.Binary), append(settings, opts.Settings...)...)
	if err != nil {
		return nil, err
	}
	return &Process{Addr: strings.TrimPrefix(gate.URL, "http://"), Gate: gate, Stop: gate.Kill, pid: gate.Pid()}, nil
}

// pin returns the command, confined to the core asked for.
func (o Options) pin(ctx context.Context, argv ...string) *exec.Cmd {
	if o.CPU != "" {
		argv = append([]string{"taskset", "--cpu-list", o.CPU}, argv...)
	}
	return exec.CommandContext(ctx, argv[0], argv[1:]...)
}
