// Package gatetest runs the gatekeeper binary as a process, for tests and for
// programs that measure it. A test package calls [Main] from TestMain and [New]
// from each test; a program calls [Build] and [Start].
package gatetest

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Module is the path of this module.
const Module = "github.com/gatekeeper/gatekeeper"

// Build compiles the binary into dir as a release does, without cgo, and
// returns its path. The working directory must be inside the module.
func Build(ctx context.Context, dir string) (string, error) {
	root, err := Root(ctx)
	if err != nil {
		return "", err
	}
	if err := dependOn(root); err != nil {
		return "", err
	}
	binary := filepath.Join(dir, "gatekeeper")
	cmd := exec.CommandContext(ctx, "go", "build", "-race=false", "-o", binary, Module+"/cmd/gatekeeper")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build gatekeeper: %w\n%s", err, out)
	}
	return binary, nil
}

// Root returns the module's directory.
func Root(ctx context.Context) (string, error) {
	out, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", Module).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("find the module: %w\n%s", err, out)
	}
	return strings.TrimSpace(string(out)), nil
}

// dependOn lists the source directories. The go command caches a test's result
// until something that the test itself opened changes, and does not see what a
// child process compiles.
func dependOn(root string) error {
	return filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules") {
			return fs.SkipDir
		}
		return err
	})
}
