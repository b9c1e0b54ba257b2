package e2e

import (
	"bufio"
	"os/exec"
	"sync"
	"testing"

	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

// npmDir holds the pinned packages, and the scripts that use them.
const npmDir = "npm"

var installOnce = sync.OnceValues(func() ([]byte, error) {
	cmd := exec.Command("npm", "ci", "--ignore-scripts", "--prefer-offline")
	cmd.Dir = npmDir
	return cmd.CombinedOutput()
})

// node returns a command that runs a script among the pinned packages, which it
// installs first. The command is killed when the test ends.
func node(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	gatetest.Full(t, "this test installs packages from npm")
	gatetest.Program(t, "npm", "it comes with Node.js")
	cmd := exec.CommandContext(t.Context(), gatetest.Program(t, "node", "Node.js 20 or later"), args...)
	if out, err := installOnce(); err != nil {
		t.Fatalf("npm ci: %v\n%s", err, out)
	}
	cmd.Dir, cmd.Stderr = npmDir, t.Output()
	return cmd
}

// background starts a command made by node, and passes each line that it prints
// to read until the test ends.
func background(t *testing.T, cmd *exec.Cmd, read func(line string)) {
	t.Helper()
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	var reading sync.WaitGroup
	reading.Go(func() {
		for lines := bufio.NewScanner(out); lines.Scan(); {
			read(lines.Text())
		}
	})
	t.Cleanup(func() {
		reading.Wait()
		_ = cmd.Wait() // It was killed.
	})
}
