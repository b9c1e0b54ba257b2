package proxy

// A Budget bounds the file descriptors that proxies and listeners take together.
// It must be safe for concurrent use.
type Budget interface {
	// Take reports whether one more connection may be opened. It does not wait.
	Take() bool
	// Return says that such a connection is closed.
	Return()
	// OnShortage names a function that closes one idle connection, and reports
	// whether there was one. The budget may call it until stop is called.
	OnShortage(closeIdle func() bool) (stop func())
}

type unlimited struct{}

func (unlimited) Take() bool                    { return true }
func (unlimited) Return()                       {}
func (unlimited) OnShortage(func() bool) func() { return func() {} }
