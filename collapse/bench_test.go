package collapse_test

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gatekeeper/gatekeeper/collapse"
	"github.com/gatekeeper/gatekeeper/middleware"
)

// A sink is a ResponseWriter that costs nothing.
type sink http.Header

func (s sink) Header() http.Header       { return http.Header(s) }
func (sink) WriteHeader(int)             {}
func (sink) Write(p []byte) (int, error) { return len(p), nil }

// BenchmarkRead measures what the collapser adds to a gate before a handler that is free.
func BenchmarkRead(b *testing.B) {
	const read = "/v1/shape?handle=h&log=full&table=todos&where=project_id+%3D+42&offset="
	body := make([]byte, 1<<10)
	header := http.Header{
		"Content-Type": {"application/json"}, "Cache-Control": {"public, max-age=60, stale-while-revalidate=300"},
		"Etag": {`"h:0_0:7_0"`}, "Electric-Handle": {"h"}, "Electric-Offset": {"7_0"}, "Electric-Up-To-Date": {""}, "Access-Control-Allow-Origin": {"*"},
	}
	upstream := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		maps.Copy(w.Header(), header)
		_, _ = w.Write(body)
	})
	for _, bc := range []struct {
		name, offset, control string
		bare                  bool
	}{
		{name: "gate-alone", offset: "7_0", bare: true},
		{name: "passed", offset: "7_0"},
		{name: "stored", offset: "0_0", control: "no-cache"},
		{name: "hit", offset: "0_0"},
	} {
		b.Run(bc.name, func(b *testing.B) {
			gate, _ := middleware.New(middleware.Options{}) // the zero options are valid
			collapser, _ := collapse.New(collapse.Options{})
			h := gate.Handler(upstream)
			if !bc.bare {
				h = collapser.Handler(h)
			}
			w, r := sink{}, httptest.NewRequestWithContext(b.Context(), http.MethodGet, read+bc.offset, nil)
			r.Header = http.Header{"Accept": {"*/*"}, "Accept-Encoding": {"gzip"}, "User-Agent": {"node"}, "X-Forwarded-For": {"10.0.0.1"}}
			if bc.control != "" {
				r.Header.Set("Cache-Control", bc.control)
			}
			b.ReportAllocs()
			for b.Loop() {
				clear(w)
				h.ServeHTTP(w, r)
			}
		})
	}
}
