package protocol_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/gatekeeper/gatekeeper/protocol"
)

func FuzzAnArrayIsWholeAndNoPartOfItIs(f *testing.F) {
	f.Add(`[]`)
	f.Add("[\n{\"a\":\"}]\\\"\\\\\",\"b\":[1,{}]}\n]")
	f.Fuzz(func(t *testing.T, text string) {
		whole := func(body string) bool {
			return protocol.Electric().Whole(http.Header{"Content-Type": {"application/json; charset=utf-8"}}, strings.NewReader(body))
		}
		if !json.Valid([]byte(text)) || text[0] != '[' || text[len(text)-1] != ']' {
			whole(text) // it must not panic
			return
		}
		for n := range len(text) + 1 {
			if whole(text[:n]) != (n == len(text)) {
				t.Fatalf("%q of %q: whole = %t", text[:n], text, n != len(text))
			}
		}
	})
}

func TestABodyThatIsNotJSONIsTakenForWhole(t *testing.T) {
	if !protocol.Electric().Whole(http.Header{"Content-Type": {"text/plain"}}, strings.NewReader("[")) {
		t.Error("it was taken for cut")
	}
}
