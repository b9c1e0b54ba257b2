package main

import (
	"bufio"
	"context"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

func TestDemoPlaysARedeployAndASwitchAndEndsOnInterrupt(t *testing.T) {
	cmd := exec.Command(gatetest.Binary(t), "demo", "--clients", "20", "--snapshot", "10ms")
	ctx, cancel := context.WithTimeout(t.Context(), 2*gatetest.Patience)
	defer cancel()
	out, stdout, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	cmd.Stdout = stdout
	// The shell of somebody who runs a real gate.
	state := filepath.Join(t.TempDir(), "state.db")
	gate, err := gatetest.Start(ctx, cmd, "UPSTREAM_URL=http://127.0.0.1:1", "PROTOCOL=generic", "STATE_URL=sqlite:"+state, "WARM=record")
	stdout.Close()
	if err != nil {
		t.Fatal(err)
	}
	defer gate.Kill()
	defer context.AfterFunc(ctx, gate.Kill)()

	lines := bufio.NewScanner(out)
	expect := func(pattern string) string {
		t.Helper()
		for re := regexp.MustCompile(pattern); lines.Scan(); {
			if strings.Contains(lines.Text(), "\x1b") {
				t.Errorf("got %q, want no terminal codes in a pipe", lines.Text())
			}
			if match := re.FindStringSubmatch(lines.Text()); match != nil {
				return match[len(match)-1]
			}
		}
		t.Fatalf("the demo never printed %s\n%s", pattern, gate.Log())
		return ""
	}
	expect(`no gate +gatekeeper`)
	expect(`Clients in sync +█+ 20 +█+ 20$`)
	expect(`Errors seen by clients +[1-9]\d* +0$`)
	expect(`Mean time out of sync +[\d.]+s +[\d.]+s$`)

	res, err := http.Get(expect(`curl -i '(.*)'`))
	if err != nil {
		t.Fatal(err)
	}
	res.Body.Close()
	if res.StatusCode != http.StatusOK || res.Header.Get("Electric-Handle") == "" {
		t.Errorf("the suggested request got %s, want a shape", res.Status)
	}
	if _, err := gate.Admin(ctx, http.MethodPost, "/api/redeploy", ""); err != nil {
		t.Fatal(err)
	}
	expect(`20 of 20 clients in sync after .* on average: 0 failed snapshots`)

	// The second switch starts from an instance that the first has started.
	for range 2 {
		if _, err := gate.Admin(ctx, http.MethodPost, "/api/switch_demo", ""); err != nil {
			t.Fatal(err)
		}
		expect(`Switched \d+ shapes to a second Electric .*: 0 failed snapshots`)
	}

	if err := gate.Stop(ctx); err != nil {
		t.Errorf("got %v after SIGINT, want exit 0", err)
	}
	if _, err := os.Stat(state); err == nil {
		t.Error("the demo opened the store that the environment names")
	}
}

func TestDemoNamesABadFlag(t *testing.T) {
	for args, want := range map[string]string{
		"--clients 0":     "--clients must be from 1 to 3000",
		"--snapshot 1h":   "--snapshot must be from 0s to 10s",
		"--snapshot soon": "-snapshot",
		"now":             "takes no arguments",
	} {
		if _, err := parseDemoFlags(strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("demo %s: got %v, want %q", args, err, want)
		}
	}
}
