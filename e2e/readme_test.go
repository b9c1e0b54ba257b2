//go:build unix

package e2e

import (
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

func readFile(t *testing.T, path string) string {
	text, err := os.ReadFile(filepath.Join("..", path))
	must(t, err)
	return string(text)
}

// readmeBlocks returns the README's code in one language.
func readmeBlocks(t *testing.T, language string) (code string) {
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(readFile(t, "README.md"), -1) {
		code += block[1]
	}
	if code == "" {
		t.Fatalf("the README has no %s", language)
	}
	return code
}

func TestReadmeCommandsRun(t *testing.T) {
	gatetest.Full(t, "this test compiles the command as the README does")
	electric, err := sim.Listen(sim.New(sim.Options{}))
	must(t, err)
	defer electric.Close()

	for line := range strings.Lines(readmeBlocks(t, "sh")) {
		command, _, _ := strings.Cut(line, "#")
		if command = strings.TrimSpace(command); strings.HasPrefix(command, "go test") {
			expect(t, "CI runs "+command, strings.Contains(readFile(t, ".ci/run"), " "+command+"\n"), true)
			continue
		}
		t.Run(command, func(t *testing.T) {
			cmd := exec.Command("sh", "-c", "GOFLAGS= "+strings.ReplaceAll(command, "http://127.0.0.1:3000", electric.URL))
			cmd.Dir, cmd.SysProcAttr = "..", &syscall.SysProcAttr{Setpgid: true}
			gate, err := gatetest.Start(t.Context(), cmd)
			must(t, err)
			defer gate.Kill()
			defer func() { must(t, syscall.Kill(-gate.Pid(), syscall.SIGKILL)) }() // go run's child too

			expectStatus(t, "a first request", http.StatusOK, newUser(t, gate.URL, "").get("table=todos&offset=-1"))
			_, err = gate.Admin(t.Context(), http.MethodGet, "/", "")
			must(t, err)
		})
	}
}

func TestReadmeCodeIsFromAnExample(t *testing.T) {
	flat := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	found := strings.Contains(flat(readFile(t, "examples/documents/main.go")), flat(readmeBlocks(t, "go")))
	expect(t, "the README's code is in examples/documents", found, true)
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	pages, err := fs.Glob(os.DirFS(".."), "docs/*.md")
	must(t, err)
	var (
		link        = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
		punctuation = regexp.MustCompile(`[^\w\n# -]`)
	)
	for _, page := range append(pages, "README.md", "CHANGELOG.md") {
		for _, m := range link.FindAllStringSubmatch(readFile(t, page), -1) {
			target, anchor := page, m[2]
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(page), m[1])
			}
			if _, err := os.Stat(filepath.Join("..", target)); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" {
				headings := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(readFile(t, target)), ""), " ", "-")
				expect(t, page+" finds "+m[0], strings.Contains(headings, "#-"+anchor+"\n"), true)
			}
		}
	}
}
