package peer

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"text/template"
	"time"
)

//go:embed conf
var conf embed.FS

// A launch is what a peer's configuration and command line are made from.
type launch struct {
	Options
	Dir, Listen string
	Replay      bool
}

// Installed returns an error that names the program if the peer's is missing.
func Installed(name string) error {
	if name == Direct || name == Gatekeeper {
		return nil
	}
	_, err := find(launch{}.command(name)[0])
	return err
}

func startOther(name string, opts Options) (_ *Process, err error) {
	l := launch{Options: opts, Replay: name == HAProxyReplay}
	if l.Listen, err = freeAddr(); err != nil {
		return nil, err
	}
	if l.Dir, err = os.MkdirTemp("", "gatekeeper-bench-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			os.RemoveAll(l.Dir)
		}
	}()
	if err := l.writeConf(name); err != nil {
		return nil, err
	}
	argv := append(l.command(name), opts.Args...)
	if argv[0], err = find(argv[0]); err != nil {
		return nil, err
	}

	ctx, interrupt := context.WithCancel(context.Background())
	var output bytes.Buffer
	cmd := opts.pin(ctx, argv...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + l.Dir}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, 10*time.Second
	if name == Nginx || name == Varnish {
		// Killed outright, these would leave their workers behind.
		cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	}
	if err := cmd.Start(); err != nil {
		interrupt()
		return nil, err
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // it is always ended by a signal
	}()
	stop := func() {
		interrupt()
		<-exited
		os.RemoveAll(l.Dir)
	}
	if err := awaitPort(l.Listen, exited); err != nil {
		stop()
		return nil, fmt.Errorf("%w\n%s", err, &output)
	}
	return &Process{Addr: l.Listen, Stop: stop, pid: cmd.Process.Pid}, nil
}

func (l launch) command(name string) []string {
	file := func(name string) string { return filepath.Join(l.Dir, name) }
	switch name {
	case Nginx:
		return []string{"nginx", "-e", "stderr", "-c", file("nginx.conf")}
	case HAProxy, HAProxyReplay:
		return []string{"haproxy", "-db", "-f", file("haproxy.cfg")}
	case Traefik:
		return []string{"traefik", "--configFile", file("traefik.yaml")}
	case Caddy:
		return []string{"caddy", "run", "--config", file("Caddyfile")}
	case Varnish:
		// A request that is passed takes two threads, and one that waits for another's
		// takes none. Spare threads on one core only slow the fan-out, to less than half.
		threads, linger := "200", "0.05"
		if l.Collapse {
			threads, linger = "20", "0"
		}
		return []string{
			"varnishd", "-F", "-j", "none", "-T", "none", "-n", file("varnish"), "-a", l.Listen, "-f", file("varnish.vcl"),
			"-p", "thread_pools=1", "-p", "thread_pool_min=" + threads, "-p", "thread_pool_max=" + threads,
			"-p", "thread_queue_limit=10000", "-p", "listen_depth=4096", "-p", "timeout_linger=" + linger, "-p", "timeout_idle=120",
		}
	default: // NetHTTP is a hidden command of the benchmark itself.
		return []string{os.Args[0], "origin", l.Listen}
	}
}

func (l launch) writeConf(name string) error {
	// Started by root, nginx gives its worker to another user.
	if err := os.Chmod(l.Dir, 0o755); err != nil {
		return err
	}
	for _, t := range template.Must(template.ParseFS(conf, "conf/*")).Templates() {
		file := filepath.Join(l.Dir, t.Name())
		if l.Config != "" && slices.Contains(l.command(name), file) {
			var err error
			if t, err = template.New(t.Name()).Parse(l.Config); err != nil {
				return err
			}
		}
		var text bytes.Buffer
		if err := t.Execute(&text, l); err != nil {
			return err
		}
		if err := os.WriteFile(file, text.Bytes(), 0o644); err != nil {
			return err
		}
	}
	return nil
}

func awaitPort(addr string, exited <-chan struct{}) error {
	for deadline := time.After(time.Minute); ; {
		conn, err := net.Dial("tcp", addr)
		if err == nil {
			return conn.Close()
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-exited:
			return errors.New("it exited")
		case <-deadline:
			return err
		}
	}
}

// find also looks in /usr/sbin, which only root has on the PATH in Debian.
func find(program string) (string, error) {
	for _, candidate := range []string{program, filepath.Join("/usr/sbin", program)} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed", program)
}

func freeAddr() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	return listener.Addr().String(), nil
}
