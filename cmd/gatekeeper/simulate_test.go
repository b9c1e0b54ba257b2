package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

// A terminal is a running simulate command.
type terminal struct {
	keys   io.Writer
	screen *bufio.Scanner
}

func startSimulate(t *testing.T, args string) terminal {
	t.Helper()
	cmd := exec.Command(gatetest.Binary(t), strings.Fields("simulate --port 0 "+args)...)
	keys, _ := cmd.StdinPipe() // these fail only after Start
	screen, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	timeout := time.AfterFunc(gatetest.Patience, func() { _ = cmd.Process.Kill() })
	t.Cleanup(func() {
		defer timeout.Stop()
		_ = cmd.Process.Signal(os.Interrupt)
		if err := cmd.Wait(); err != nil {
			t.Errorf("after Ctrl-C: %v", err)
		}
	})
	return terminal{keys, bufio.NewScanner(screen)}
}

// expect reads up to a line that matches, and returns the pattern's last group.
func (term terminal) expect(t *testing.T, pattern string) string {
	t.Helper()
	for term.screen.Scan() {
		t.Log(term.screen.Text())
		if match := regexp.MustCompile(pattern).FindStringSubmatch(term.screen.Text()); match != nil {
			return match[len(match)-1]
		}
	}
	t.Fatalf("no line matched %s", pattern)
	return ""
}

func freeAddr(t *testing.T) string {
	t.Helper()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer free.Close()
	return free.Addr().String()
}

func TestSimulatedClientsGoThroughARedeploy(t *testing.T) {
	t.Parallel()
	addr := freeAddr(t)
	term := startSimulate(t, "--clients 20 --snapshot 10ms --write-every 200ms --gate "+addr)
	first := term.expect(t, `instance 1 +(\S+)`)
	term.expect(t, "clients wait for a gate")
	gatetest.New(t, "UPSTREAM_URL="+first, "LISTEN_ADDR="+addr)
	term.expect(t, `1: 20 shapes \| 2: 0 shapes \| 20 clients: 0 refetched, 0 errors, 0 gave up`)

	fmt.Fprintln(term.keys, "stop 3")
	term.expect(t, `^Type "stop 1"`)
	fmt.Fprintln(term.keys, " Stop  1")
	term.expect(t, "1: stopped")
	fmt.Fprintln(term.keys, "start 1")
	term.expect(t, `1: 20 shapes .* [12]\d refetched`)
}

func TestSimulatedSuccessorTakesOverSharedStorage(t *testing.T) {
	t.Parallel()
	term := startSimulate(t, "--shared-storage --snapshot 0s")
	first, second := term.expect(t, `instance 1 +(\S+)`), term.expect(t, `instance 2 +(\S+)`)
	handle := func(base string) string {
		return send(t, base, snapshot+"todos").response(t).Header.Get("Electric-Handle")
	}
	want := handle(first)
	mentions(t, send(t, second, "GET /v1/health").answer(t), "waiting")
	fmt.Fprintln(term.keys, "stop 1")
	mentions(t, send(t, second, snapshot+"new").answer(t), "200")
	if got := handle(second); got != want || got == "" {
		t.Errorf("the successor has the handle %q, want %q", got, want)
	}
}

func TestSimulateSaysWhatIsWrongWithAFlag(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	_, port, _ := net.SplitHostPort(taken.Addr().String())
	_, stderr, _ := execute(t, "simulate --port "+port)
	mentions(t, stderr, "in use", "--port")

	for _, args := range []string{
		"--gate gate.example", "--gate https://localhost", "--instances 3", "--port 65535", "--snapshot 1h",
		"--pool 0", "--write-every 1ms", "--clients 5001",
	} {
		_, err := parseSimulateFlags(strings.Fields(args))
		mentions(t, fmt.Sprint(err), strings.Fields(args)[0]+" must be")
	}
}
