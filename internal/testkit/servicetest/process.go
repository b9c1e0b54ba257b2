// Package servicetest runs the binary's service on a network in memory, so that a
// test can have all of it in a testing/synctest bubble, and can stop or kill it.
package servicetest

import (
	"context"
	"net"
	"testing"

	"github.com/gatekeeper/gatekeeper/internal/config"
	"github.com/gatekeeper/gatekeeper/internal/service"
	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// fileLimit keeps the machine's own limit from deciding a test that opens no files.
const fileLimit = 1 << 20

// A Process is a running service.
type Process struct {
	URL, AdminURL string
	Shards        []*service.Shard

	plug   *plug
	cancel context.CancelCauseFunc
	exited chan struct{}
	err    error // Run's, once exited is closed
}

// Start returns once a service is serving on network. A setting is "NAME=value",
// without the prefix, and all others have their defaults, the two addresses too.
// The environment's settings are not read. The end of the test kills the service.
func Start(t testing.TB, network *sim.Network, settings ...string) *Process {
	t.Helper()
	var environ []string
	for _, setting := range settings {
		environ = append(environ, config.Prefix+setting)
	}
	cfg, warnings, err := config.Load(environ)
	if err != nil {
		t.Fatal(err)
	}
	for _, warning := range warnings {
		t.Log(warning)
	}
	return StartWith(t, service.Options{
		Config:    cfg,
		FileLimit: fileLimit,
		Listen:    func(addr string) (net.Listener, error) { return network.Listen(addr, 0) },
		Dial:      network.Dial,
	})
}

// StartWith is [Start] for a test that chooses the options. They must have Listen
// and Dial, and their Started is replaced.
func StartWith(t testing.TB, opts service.Options) *Process {
	t.Helper()
	p := &Process{plug: newPlug(opts.Listen, opts.Dial), exited: make(chan struct{})}
	started := make(chan struct{})
	opts.Listen, opts.Dial = p.plug.Listen, p.plug.Dial
	opts.Started = func(listenURL, adminURL string) {
		p.URL, p.AdminURL = listenURL, adminURL
		close(started)
	}
	s, err := service.New(opts)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	p.Shards, p.cancel = s.Shards(), cancel
	t.Cleanup(p.Kill)
	go func() {
		defer close(p.exited)
		p.err = s.Run(ctx)
		s.Close()
	}()
	select {
	case <-started:
	case <-p.exited:
		t.Fatal(p.err)
	}
	return p
}

// Stop is SIGTERM. It returns once the service has drained and closed.
func (p *Process) Stop() error {
	p.cancel(nil)
	<-p.exited
	return p.err
}

// Kill is SIGKILL, as clients and upstreams see it: the ports and every connection
// close at one instant, and no more bytes are sent. The service then winds down
// unheard, and Kill waits for that. A store is not cut off, and sees an orderly exit.
// Killing twice, or during Stop, is harmless.
func (p *Process) Kill() {
	p.plug.pull()
	p.cancel(service.ErrInterrupted)
	<-p.exited
}
