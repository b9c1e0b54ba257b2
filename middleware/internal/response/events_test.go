package response

import (
	"bytes"
	"testing"
)

// The scanner may miss the end of an event, but must never see one that is not there.
func FuzzEventScanner(f *testing.F) {
	f.Add([]byte("data: 1\n\ndata: 2\r\n"), []byte("\r\n"))
	f.Add([]byte("data: 1"), []byte("\n\nx"))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		var s eventScanner
		s.scan(first, false)
		n := s.scan(second, true)
		text := append([]byte("\n\n"), bytes.ReplaceAll(append(bytes.Clone(first), second[:n]...), []byte("\r"), nil)...)
		if between := bytes.HasSuffix(text, []byte("\n\n")); !s.inEvent && !between || n < len(second) && s.inEvent {
			t.Errorf("after %q and %q: inEvent = %t", first, second[:n], s.inEvent)
		}
	})
}
