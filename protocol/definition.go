package protocol

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// ElectricParameters returns the names of the parameters that are known to decide
// which shape Electric creates, or how, in alphabetical order. A hosted Electric
// finds its database by source_id, and a shape's first request settles
// experimental_compaction.
func ElectricParameters() []string {
	return []string{"columns", "experimental_compaction", "log", "params", "queryable_columns", "replica", "source_id", "table", "where"}
}

// ElectricDefinition returns the query that asks Electric's /v1/shape for the
// shape that r reads, in one spelling whatever r's order and escapes.
//
// A key takes in every parameter that may define the shape. A definition is
// fit to be stored, so it holds only the [ElectricParameters]: no cursor, no
// credential, and nothing unknown, which might be one.
//
// It reports false unless r is a plain read of a table at that path. Other
// requests mean their shape by way of a body, a header or a path that only the
// upstream can read.
func ElectricDefinition(r *http.Request) (query string, ok bool) {
	if req := Electric().Identify(r); req.Kind != Use || req.Name == "" || !isShapePath(r.URL.EscapedPath()) {
		return "", false
	}
	byRoot := make(map[string][]string)
	for p := range params(r.URL.RawQuery) {
		name := decode(p.name)
		root := string(rootOf([]byte(name)))
		byRoot[root] = append(byRoot[root], url.QueryEscape(name)+"="+url.QueryEscape(decode(p.value)))
	}
	var pairs []string
	for _, root := range ElectricParameters() {
		pairs = append(pairs, byRoot[root]...)
	}
	return strings.Join(pairs, "&"), true
}

func isShapePath(path string) bool {
	return slices.Equal(pathText(nil, path), pathText(nil, "/v1/shape"))
}
