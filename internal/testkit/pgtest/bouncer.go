package pgtest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

// Bouncer starts PgBouncer in transaction mode before the server's default
// database, until the test ends, and returns its URL. It hands each transaction
// to the next of its sessions, so that nothing which lives in one goes unnoticed.
func (s *Server) Bouncer() string {
	s.tb.Helper()
	program, err := exec.LookPath("/usr/sbin/pgbouncer") // which Debian keeps off a user's PATH
	if err != nil {
		program = gatetest.Program(s.tb, "pgbouncer", "Debian: apt-get install pgbouncer")
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	s.check(err)
	addr := free.Addr().(*net.TCPAddr)
	s.check(free.Close())

	settings := filepath.Join(s.dir, "pgbouncer.ini")
	s.check(os.WriteFile(settings, fmt.Appendf(nil, `[databases]
postgres = host=127.0.0.1 port=%s user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 8
server_round_robin = 1
`, s.port, addr.Port), 0o644)) //nolint:gosec // It runs as another user, and the file holds no secret.
	cmd := exec.Command(program, settings)
	cmd.Dir, cmd.SysProcAttr = s.dir, s.attr
	s.check(cmd.Start())
	s.tb.Cleanup(func() {
		_ = cmd.Process.Kill() // It fails only if the process is gone.
		_ = cmd.Wait()
	})
	gatetest.Eventually(s.tb, func() error {
		conn, err := net.Dial("tcp", addr.String())
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return strings.Replace(s.URL(), s.Addr(), addr.String(), 1)
}
