// Package virtual runs the real gate in virtual time, in memory. Some tests put it
// under more clients than sockets allow, and check that permits never exceed the
// limit in force, that none is lost, and that nobody starves. The others play faults
// with the gate and without it, and check that it leaves nobody worse off.
package virtual
