package protocol

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// ElectricDefinition returns the query that asks Electric's /v1/shape for the
// shape that r reads, in one spelling whatever r's order and escapes.
//
// A key takes in every parameter that may define the shape. A definition is
// fit to be stored, so it holds only those known to: no cursor, no credential,
// and nothing unknown, which might be one.
//
// It reports false unless r is a plain read of a table at that path. Other
// requests mean their shape by way of a body, a header or a path that only the
// upstream can read.
func ElectricDefinition(r *http.Request) (query string, ok bool) {
	if req := Electric().Identify(r); req.Kind != Use || req.Name == "" || !isShapePath(r.URL.EscapedPath()) {
		return "", false
	}
	var fields []field
	for p := range params(r.URL.RawQuery) {
		switch name := decode(p.name); rootOf(name) {
		case "table", "where", "params", "columns", "queryable_columns", "replica", "log":
			fields = append(fields, field{name, p.value})
		}
	}
	slices.SortStableFunc(fields, func(a, b field) int { return strings.Compare(rootOf(a.name), rootOf(b.name)) })
	pairs := make([]string, len(fields))
	for i, f := range fields {
		pairs[i] = url.QueryEscape(f.name) + "=" + url.QueryEscape(decode(f.rawValue))
	}
	return strings.Join(pairs, "&"), true
}

func isShapePath(path string) bool { return shapeKey(path, nil) == shapeKey("/v1/shape", nil) }
