package middleware_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/collapse"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// A sink is a ResponseWriter that costs nothing.
type sink http.Header

func (s sink) Header() http.Header       { return http.Header(s) }
func (sink) WriteHeader(int)             {}
func (sink) Write(p []byte) (int, error) { return len(p), nil }

// BenchmarkRequest measures what the middleware adds to a handler that is free.
func BenchmarkRequest(b *testing.B) {
	const poll = "/v1/shape?cursor=81&handle=101-1700000000000000&live=true&offset=2680_4&table=todos&where=project_id+%3D+%241&params%5B1%5D=42"
	exists := func(*http.Request) (bool, error) { return true, nil }
	cases := []struct {
		name, target            string
		opts                    middleware.Options
		bare, paused, collapsed bool
	}{
		{name: "no-gate", target: poll, bare: true},
		{name: "existing/read", target: "/v1/shape?handle=101-1700000000000000&offset=2680_4&table=todos"},
		{name: "existing/poll", target: poll},
		{name: "existing/8KB-where", target: poll + "&columns=" + strings.Repeat("abcde%2C", 1000)},
		{name: "existing/100-params", target: poll + strings.Repeat("&params%5B27%5D=1234", 100)},
		{name: "existing/key-headers", target: poll, opts: middleware.Options{KeyHeaders: []string{"Authorization"}}},
		{name: "existing/durable-streams", target: "/v1/stream/chat?offset=12_34&live=long-poll", opts: middleware.Options{Protocol: protocol.DurableStreams()}},
		{name: "existing/host-lookup", target: "/docs/42", opts: middleware.Options{Exists: exists}},
		{name: "existing/dry-run", target: poll, opts: middleware.Options{DryRun: true}},
		{name: "existing/collapser", target: poll, collapsed: true},
		{name: "initial", target: "/docs/42", opts: middleware.Options{Exists: func(*http.Request) (bool, error) { return false, nil }}},
		{name: "refused", target: poll, opts: middleware.Options{Limits: admission.Limits{Initial: 1}}, paused: true},
	}
	for _, bc := range cases {
		b.Run(bc.name, func(b *testing.B) {
			gate, err := middleware.New(bc.opts)
			if err != nil {
				b.Fatal(err)
			}
			if bc.paused {
				gate.Pause()
			}
			handle, body := []string{"101-1700000000000000"}, []byte("[]")
			var h http.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header()["Electric-Handle"] = handle
				_, _ = w.Write(body)
			})
			if !bc.bare {
				h = gate.Handler(h)
			}
			if bc.collapsed {
				collapser, _ := collapse.New(collapse.Options{}) // the zero options are valid
				h = collapser.Handler(h)
			}
			w, r := sink{}, httptest.NewRequestWithContext(b.Context(), http.MethodGet, bc.target, nil)
			r.Header.Set("Authorization", "Bearer "+strings.Repeat("t", 120))
			b.ReportAllocs()
			for b.Loop() {
				clear(w)
				h.ServeHTTP(w, r)
			}
		})
	}
}
