package words

import (
	"strings"
	"testing"
	"time"
)

func TestWords(t *testing.T) {
	for _, tt := range []struct{ got, want string }{
		{Count(1, "shape"), "1 shape"},
		{Count(1600, "shape"), "1,600 shapes"},
		{Span(-time.Second), "0 s"},
		{Span(99 * time.Second), "99 s"},
		{Span(3 * time.Minute), "3 min"},
		{Span(12 * time.Hour), "12 h"},
		{List(nil), ""},
		{List([]string{"a"}), "a"},
		{List(strings.Fields("a b c")), "a, b and c"},
		{List(strings.Fields("a b c d")), "a, b and 2 more"},
	} {
		if tt.got != tt.want {
			t.Errorf("got %q, want %q", tt.got, tt.want)
		}
	}
}
