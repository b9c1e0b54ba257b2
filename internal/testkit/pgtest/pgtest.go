// Package pgtest runs a private PostgreSQL server for a test, which the test
// may stop and start.
package pgtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

const startTimeout = time.Minute

var errMissing = errors.New("needs PostgreSQL's initdb and postgres (Debian: apt-get install postgresql)")

// Server is a PostgreSQL server on a loopback port that it keeps across
// restarts. It trusts every connection. Stop and Start must not be called
// concurrently.
type Server struct {
	tb        testing.TB // nil outside a test
	bin, dir  string
	port      string
	attr      *syscall.SysProcAttr
	databases atomic.Int32

	process *os.Process // nil while stopped
	exited  chan struct{}
}

// New starts a server that lasts until the test ends. Without PostgreSQL on
// the machine it skips the test, or fails it when CI is "true".
func New(tb testing.TB) *Server {
	tb.Helper()
	s, err := Start()
	switch {
	case errors.Is(err, errMissing) && os.Getenv("CI") != "true":
		tb.Skip(err)
	case err != nil:
		tb.Fatal(err)
	}
	s.tb = tb
	tb.Cleanup(func() { s.check(s.Close()) })
	return s
}

// Start starts a server outside a test, until [Server.Close].
func Start() (_ *Server, err error) {
	s := new(Server)
	if s.bin, err = findPrograms(); err != nil {
		return nil, err
	}
	// Not a test's TempDir, whose parent is closed to the server's user.
	if s.dir, err = os.MkdirTemp("", "pgtest"); err != nil {
		return nil, err
	}
	if err = s.create(); err == nil {
		err = s.launch()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close stops the server and removes its data.
func (s *Server) Close() error {
	s.Stop()
	return os.RemoveAll(s.dir)
}

// Addr returns the server's host and port.
func (s *Server) Addr() string { return "127.0.0.1:" + s.port }

// URL returns the URL of the server's default database.
func (s *Server) URL() string { return s.url("postgres") }

// Program returns the path of one of PostgreSQL's programs, such as "psql".
func (s *Server) Program(name string) string { return filepath.Join(s.bin, name) }

// NewDatabase creates an empty database and returns its URL. It is much
// quicker than a new server.
func (s *Server) NewDatabase(tb testing.TB) string {
	tb.Helper()
	name := fmt.Sprint("test", s.databases.Add(1))
	if err := s.exec("CREATE DATABASE " + name); err != nil {
		tb.Fatal(err)
	}
	return s.url(name)
}

// Start starts a stopped server from [New], and returns once it answers queries.
func (s *Server) Start() {
	s.tb.Helper()
	s.check(s.launch())
}

// Stop cuts every connection and waits for the server to exit. Committed data
// is kept.
func (s *Server) Stop() {
	if s.process == nil {
		return
	}
	_ = s.process.Signal(os.Interrupt) // It fails only if the server is gone.
	<-s.exited
	s.process = nil
}

// create makes the data directory, and picks the port.
func (s *Server) create() (err error) {
	if s.attr, err = confine(s.dir); err != nil {
		return err
	}
	initdb := s.command("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
	if out, err := initdb.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, out)
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.port = strconv.Itoa(free.Addr().(*net.TCPAddr).Port)
	return free.Close()
}

func (s *Server) launch() error {
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := s.command("postgres", "-D", "data", "-h", "127.0.0.1", "-p", s.port, "-k", "", "-c", "fsync=off", "-c", "max_connections=200")
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // The log says more than the exit status.
		close(exited)
	}()

	timeout := time.After(startTimeout)
	for s.exec("SELECT 1") != nil {
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-exited:
		case <-timeout:
		}
		out, _ := os.ReadFile(log.Name())
		return fmt.Errorf("PostgreSQL did not start:\n%s", out)
	}
	return nil
}

func (s *Server) url(database string) string {
	return "postgres://postgres@" + s.Addr() + "/" + database + "?sslmode=disable"
}

func (s *Server) exec(statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	conn, err := pgx.Connect(ctx, s.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}

func (s *Server) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(s.Program(name), args...)
	cmd.Dir, cmd.SysProcAttr = s.dir, s.attr
	return cmd
}

func (s *Server) check(err error) {
	s.tb.Helper()
	if err != nil {
		s.tb.Fatal(err)
	}
}

// findPrograms returns the directory of PostgreSQL's programs, which Debian
// keeps off the PATH.
func findPrograms() (string, error) {
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1]), nil
	}
	if found, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(found), nil
	}
	return "", errMissing
}
