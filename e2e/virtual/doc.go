// Package virtual runs the real gate in virtual time, in memory, under more
// clients than sockets allow and under seeded random faults. It checks that
// permits never exceed the limit in force, that none is lost, and that nobody
// starves.
package virtual
