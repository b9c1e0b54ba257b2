package e2e

import (
	"bytes"
	"debug/buildinfo"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

// heavy is what a user of the library must not have to link.
var heavy = []string{"pgx", "lib/pq", "sqlite", "riverqueue", "otel/exporters", "otel/sdk", "grpc", "prometheus"}

func TestTheLibraryImportsNoDriverQueueOrExporter(t *testing.T) {
	for _, pkg := range []string{"middleware", "collapse", "proxy", "quarantine"} {
		deps := run(t, ".", nil, "go", "list", "-deps", gatetest.Module+"/"+pkg)
		if !strings.Contains(deps, gatetest.Module+"/"+pkg) {
			t.Fatalf("go list printed %q", deps)
		}
		expectLight(t, pkg, deps)
	}
}

// TestInstallsFromGit tests the last commit, not the work tree: a file that was
// never added is one of the faults that it looks for.
func TestInstallsFromGit(t *testing.T) {
	gatetest.Full(t, "this test downloads modules and builds twice")
	gatetest.Program(t, "git", "Debian: apt-get install git")
	root, err := gatetest.Root(t.Context())
	must(t, err)
	commit := run(t, root, nil, "git", "rev-parse", "HEAD")

	// The go command fetches the module from a clone in place of its public
	// address, and the rest from this machine's module cache if it can. The
	// cache that it fills is its own.
	dir := t.TempDir()
	origin := filepath.Join(dir, "origin.git")
	run(t, dir, nil, "git", "init", "--quiet", "--bare", "--initial-branch=main", origin)
	run(t, origin, nil, "git", "fetch", "--quiet", "--update-shallow", root, "HEAD:refs/heads/main")
	env := []string{
		"CGO_ENABLED=0", "GOWORK=off", "GOFLAGS=-modcacherw -trimpath", "GOBIN=" + dir,
		"GOMODCACHE=" + filepath.Join(dir, "modules"), "GONOPROXY=" + gatetest.Module, "GOSUMDB=off",
		"GOPROXY=file://" + run(t, dir, nil, "go", "env", "GOMODCACHE") + "/cache/download," + run(t, dir, nil, "go", "env", "GOPROXY"),
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + origin + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + gatetest.Module,
	}

	t.Run("as a command", func(t *testing.T) {
		run(t, dir, env, "go", "install", gatetest.Module+"/cmd/gatekeeper@"+commit)
		binary := filepath.Join(dir, "gatekeeper")
		info, err := buildinfo.ReadFile(binary)
		must(t, err)
		expect(t, "--version", run(t, dir, nil, binary, "--version"), "gatekeeper "+info.Main.Version)

		server, err := sim.Listen(sim.New(sim.Options{}))
		must(t, err)
		defer server.Close()
		cmd := exec.Command(binary)
		cmd.Dir = t.TempDir()
		gate, err := gatetest.Start(t.Context(), cmd, "UPSTREAM_URL="+server.URL, "STATE_URL=sqlite:state.db", "WARM=record")
		must(t, err)
		defer gate.Kill()
		expectStatus(t, "a first request", http.StatusOK, newUser(t, gate.URL, "").get("table=todos&offset=-1"))
		page, err := gate.Admin(t.Context(), http.MethodGet, "/", "")
		must(t, err)
		expect(t, "the dashboard is embedded", bytes.Contains(page, []byte("<title>")), true)
		must(t, gate.Stop(patience(t)))
		_, err = os.Stat(filepath.Join(cmd.Dir, "state.db"))
		must(t, err) // SQLite works without cgo
	})

	t.Run("as a dependency", func(t *testing.T) {
		host := t.TempDir()
		must(t, os.CopyFS(host, os.DirFS("testdata/host")))
		run(t, host, env, "go", "mod", "init", "example.com/host")
		run(t, host, env, "go", "get", gatetest.Module+"/middleware@"+commit)
		run(t, host, env, "go", "build")
		binary := filepath.Join(host, "host")
		expect(t, "its output", run(t, host, nil, binary), "new-1 200\nnew-2 503\nold 200")
		info, err := buildinfo.ReadFile(binary)
		must(t, err)
		expectLight(t, "the host", info.String())
	})
}

func expectLight(t *testing.T, who, links string) {
	t.Helper()
	for _, name := range heavy {
		if strings.Contains(links, name) {
			t.Errorf("%s links %s", who, name)
		}
	}
}

// run returns what a command prints, without the last newline.
func run(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	var complaints strings.Builder
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Stderr = dir, &complaints
	cmd.Env = append(cmd.Environ(), env...)
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &complaints)
	}
	return strings.TrimSpace(string(out))
}
