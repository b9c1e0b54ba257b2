package pgtest

import (
	"os"
	"syscall"
)

// confine returns attributes for a server that dies with the test binary.
// PostgreSQL refuses to run as root, so root gives dir and the server to the
// user nobody.
func confine(dir string) (*syscall.SysProcAttr, error) {
	attr := &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT}
	if os.Geteuid() != 0 {
		return attr, nil
	}
	const nobody = 65534
	attr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	return attr, os.Chown(dir, nobody, nobody)
}
