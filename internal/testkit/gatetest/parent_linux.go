package gatetest

import "syscall"

// dieWithParent keeps a test that panics or times out from leaving a gate behind.
// In a process group of its own, the gate does not get the terminal's interrupt
// before its parent has decided what to do.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
