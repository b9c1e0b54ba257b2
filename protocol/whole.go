package protocol

import (
	"io"
	"net/http"
	"strings"
)

// wholeIfJSON reports whether a JSON body closes all that it opens. It takes any other
// body for whole.
func wholeIfJSON(header http.Header, body io.Reader) bool {
	if !strings.HasPrefix(header.Get("Content-Type"), "application/json") {
		return true
	}
	var n nesting
	read, err := io.Copy(&n, body)
	return err == nil && read > 0 && n.depth == 0 && !n.inString
}

// A nesting follows the brackets and strings of the JSON that is written to it. Unlike
// json.Valid it needs no copy of the whole text.
type nesting struct {
	depth             int
	inString, escaped bool
}

func (n *nesting) Write(p []byte) (int, error) {
	for _, c := range p {
		switch {
		case n.escaped:
			n.escaped = false
		case c == '"':
			n.inString = !n.inString
		case n.inString:
			n.escaped = c == '\\'
		case c == '[', c == '{':
			n.depth++
		case c == ']', c == '}':
			n.depth--
		}
	}
	return len(p), nil
}
