package gatetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
)

const prefix = "GATEKEEPER_"

// Gate is a running gatekeeper process. It is safe for concurrent use.
type Gate struct {
	URL      string // where clients connect, with no trailing slash
	AdminURL string

	cmd    *exec.Cmd
	log    log
	token  string
	client *http.Client

	exited chan struct{}
	err    error // of the exit; set before exited is closed
}

// Environ returns this process's environment without its own gatekeeper and
// OpenTelemetry settings, and with the given ones. Each is "NAME=value", and
// gets the prefix GATEKEEPER_ unless it has it or begins with OTEL_ or GO.
// By default the gate takes free loopback ports and logs JSON.
func Environ(settings ...string) []string {
	env := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, prefix) || strings.HasPrefix(v, "OTEL_")
	})
	defaults := []string{"LISTEN_ADDR=127.0.0.1:0", "ADMIN_ADDR=127.0.0.1:0", "LOG_FORMAT=json"}
	for _, setting := range slices.Concat(defaults, settings) {
		if !strings.HasPrefix(setting, "OTEL_") && !strings.HasPrefix(setting, "GO") {
			setting = prefix + strings.TrimPrefix(setting, prefix)
		}
		env = append(env, setting)
	}
	return env
}

// Start runs cmd, which is the binary or a wrapper that execs it, with the
// settings as for [Environ], and returns once it serves. It learns the addresses
// from the log, so LOG_FORMAT and LOG_LEVEL must let the start-up line through
// as JSON. ctx bounds only the start.
func Start(ctx context.Context, cmd *exec.Cmd, settings ...string) (*Gate, error) {
	g := &Gate{
		cmd:    cmd,
		client: &http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}},
		exited: make(chan struct{}),
	}
	cmd.Env, cmd.Stderr = Environ(settings...), &g.log
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, dieWithParent())
	g.token = lookup(cmd.Env, "ADMIN_TOKEN")
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		g.err = cmd.Wait()
		close(g.exited)
	}()

	started, err := g.Await(ctx, "gatekeeper started")
	if err != nil {
		g.Kill()
		return nil, fmt.Errorf("%w\n%s", err, g.Log())
	}
	scheme := "http://"
	if lookup(cmd.Env, "TLS_CERT_FILE") != "" {
		scheme = "https://"
	}
	g.URL, g.AdminURL = scheme+started.Text("listen_addr"), "http://"+started.Text("admin_addr")
	return g, nil
}

// Pid returns the process's id.
func (g *Gate) Pid() int { return g.cmd.Process.Pid }

// Signal sends the process a signal.
func (g *Gate) Signal(sig os.Signal) error { return g.cmd.Process.Signal(sig) }

// Exited is closed once the process has ended and its log is complete.
func (g *Gate) Exited() <-chan struct{} { return g.exited }

// Wait waits for the process to end, and returns nil if its exit code was 0.
func (g *Gate) Wait(ctx context.Context) error {
	select {
	case <-g.exited:
		return g.err
	case <-ctx.Done():
		return fmt.Errorf("the gate is still running: %w", ctx.Err())
	}
}

// Stop drains the gate with SIGINT, and kills it if ctx ends first. It returns
// nil if the exit code was 0.
func (g *Gate) Stop(ctx context.Context) error {
	defer g.Kill()
	if err := g.Signal(os.Interrupt); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return g.Wait(ctx)
}

// Kill ends the process at once, if it still runs, and waits for it.
func (g *Gate) Kill() {
	_ = g.cmd.Process.Kill() // It fails only if the process is gone.
	<-g.exited
}

// lookup returns the value that a setting has in env, where the last one wins.
func lookup(env []string, name string) string {
	for _, v := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(v, prefix+name+"="); ok {
			return value
		}
	}
	return ""
}
