//go:build !unix

package proxy

// isQuiet cannot look into a socket here. A closed one is found after the request
// has been sent, which is then sent again.
func isQuiet(uintptr) bool { return true }
