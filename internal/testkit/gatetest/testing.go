package gatetest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/gatekeeper/gatekeeper/internal/pause"
)

// Patience bounds every wait for something that is sure to happen. It is long
// so that a loaded machine fails no test.
const Patience = time.Minute

var (
	binaryDir string // set by Main
	buildOnce = sync.OnceValues(func() (string, error) { return Build(context.Background(), binaryDir) })
)

// Main runs a package's tests, removes the binary that they built, and fails if
// they left a goroutine behind.
func Main(m *testing.M, leaks ...goleak.Option) {
	var err error
	if binaryDir, err = os.MkdirTemp("", "gatetest"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	goleak.VerifyTestMain(m, append(leaks, goleak.Cleanup(func(code int) {
		_ = os.RemoveAll(binaryDir) // The tests' result matters more.
		os.Exit(code)
	}))...)
}

// Binary returns the path of the binary, which it builds on the first call.
// GATEKEEPER_TEST_BINARY names one to test instead, such as a release.
func Binary(tb testing.TB) string {
	tb.Helper()
	if binary := os.Getenv("GATEKEEPER_TEST_BINARY"); binary != "" {
		return binary
	}
	if binaryDir == "" {
		tb.Fatal("TestMain must call gatetest.Main")
	}
	binary, err := buildOnce()
	if err != nil {
		tb.Fatal(err)
	}
	return binary
}

// New starts a gate that lasts until the test ends, and shows its log if the
// test fails. Settings are as for [Environ].
func New(tb testing.TB, settings ...string) *Gate {
	tb.Helper()
	g, err := Start(tb.Context(), exec.Command(Binary(tb)), settings...)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		g.Kill()
		if strings.Contains(g.Log(), "WARNING: DATA RACE") {
			tb.Error("the gate has reported a data race")
		}
		if tb.Failed() {
			tb.Logf("log of the gate at %s:\n%s", g.URL, g.Log())
		}
	})
	return g
}

// Eventually waits until check returns nil, and ends the test with its last
// error if that takes longer than [Patience].
func Eventually(tb testing.TB, check func() error) {
	tb.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	if err := Poll(ctx, check); err != nil {
		tb.Fatal(err)
	}
}

// Poll calls check until it returns nil. If ctx ends first, it returns check's
// last error.
func Poll(ctx context.Context, check func() error) error {
	for {
		err := check()
		if err == nil {
			return nil
		}
		if pause.For(ctx, 20*time.Millisecond) != nil {
			return fmt.Errorf("gave up waiting: %w", err)
		}
	}
}

// Missing skips a test that cannot run without what, or fails it in CI, where
// nothing may be skipped.
func Missing(tb testing.TB, what string) {
	tb.Helper()
	if inCI() {
		tb.Fatal("needs " + what)
	}
	tb.Skip("needs " + what)
}

// Program returns the path of a program that the test needs. Without it the
// test ends as [Missing], with a hint on where to get it.
func Program(tb testing.TB, name, hint string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(tb, fmt.Sprintf("%s on the PATH (%s)", name, hint))
	}
	return path
}

// Full skips a test that takes minutes or needs the network, for the reason
// given, unless CI is "true" or GATEKEEPER_TEST_FULL is "1".
func Full(tb testing.TB, reason string) {
	tb.Helper()
	if !inCI() && os.Getenv("GATEKEEPER_TEST_FULL") != "1" {
		tb.Skipf("%s; set GATEKEEPER_TEST_FULL=1 to run it", reason)
	}
}

func inCI() bool { return os.Getenv("CI") == "true" }
