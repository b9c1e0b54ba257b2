package response

import (
	"bytes"
	"testing"
)

// However a stream is divided into writes, it may end exactly after an empty line.
func FuzzEventScanner(f *testing.F) {
	f.Add([]byte("data: 1\n\ndata: 2\r\n"), []byte("\r\n"))
	f.Add([]byte("data: 1"), []byte("\n\nx"))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		s := newEventScanner(func([]byte) bool { return true })
		s.scan(first, false)
		n := s.scan(second, true)
		text := append([]byte("\n\n"), bytes.ReplaceAll(append(bytes.Clone(first), second[:n]...), []byte("\r"), nil)...)
		if between := bytes.HasSuffix(text, []byte("\n\n")); s.mayEnd != between || n < len(second) && !s.mayEnd {
			t.Errorf("after %q and %q: mayEnd = %t", first, second[:n], s.mayEnd)
		}
	})
}
