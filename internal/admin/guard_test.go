package admin

import (
	"net/http"
	"strings"
	"testing"

	"github.com/gatekeeper/gatekeeper/middleware"
)

func TestGuards(t *testing.T) {
	const bearer = "Authorization: Bearer sesame"
	profiler := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	open := newRig(t, middleware.Options{}, Options{Hosts: []string{"Gate.Example.com"}, Profiler: profiler})
	locked := newRig(t, middleware.Options{}, Options{Hosts: []string{"Gate.Example.com"}, Profiler: profiler, Token: "sesame"})

	for _, tt := range []struct {
		name, request, headers string
		open, locked           int
	}{
		{"no token", "GET /api/status", "", 200, 401},
		{"token", "GET /api/status", bearer, 200, 200},
		{"scheme in lower case", "GET /api/status/", "Authorization: bearer sesame", 200, 200},
		{"wrong token", "GET /api/status", bearer + "!", 200, 401},
		{"token in the query", "GET /api/status?token=sesame", "", 200, 401},
		{"unknown API path", "GET /api/nothing", "", 404, 401},
		{"profiles", "GET /debug/pprof/heap", "", 200, 401},
		{"page", "GET /", "", 200, 200},
		{"script", "GET /assets/main.js", "", 200, 200},
		{"missing file", "GET /assets/nothing.js", "", 404, 404},

		{"own origin", "GET /api/status", bearer + "|Origin: http://127.0.0.1:8081", 200, 200},
		{"own origin behind a proxy", "GET /api/status", bearer + "|Origin: https://ops.example.com|Sec-Fetch-Site: same-origin", 200, 200},
		{"foreign origin reads", "GET /api/status", bearer + "|Origin: https://other.example", 403, 403},
		{"foreign origin writes", "POST /api/pause", bearer + "|Origin: https://other.example", 403, 403},
		{"another local port", "POST /api/pause", bearer + "|Origin: http://127.0.0.1:5173", 403, 403},
		{"sandboxed page", "POST /api/pause", bearer + "|Origin: null", 403, 403},
		{"foreign script tag", "GET /metrics", "Sec-Fetch-Site: cross-site|Sec-Fetch-Dest: script", 403, 403},
		{"foreign frame", "GET /", "Sec-Fetch-Site: cross-site|Sec-Fetch-Dest: iframe", 403, 403},
		{"foreign form", "POST /api/pause", "Sec-Fetch-Site: cross-site|Sec-Fetch-Dest: document", 403, 403},
		{"link from an alert", "GET /", "Sec-Fetch-Site: cross-site|Sec-Fetch-Dest: document", 200, 200},

		{"rebound name reads", "GET /api/status", "Host: rebound.example:8081", 403, 403},
		{"rebound name writes", "POST /api/pause", "Host: rebound.example.com|Origin: http://rebound.example.com", 403, 403},
		{"rebound name scrapes", "GET /metrics", "Host: rebound.example.com:8081", 403, 403},
		{"name that looks local", "GET /metrics", "Host: localhost.example.com", 403, 403},
		{"name under a hosting suffix", "GET /metrics", "Host: rebound.github.io", 403, 403},
		{"public name, page", "GET /", "Host: ops.example.com", 403, 200},
		{"public name, token", "GET /api/status", "Host: ops.example.com|" + bearer, 403, 200},
		{"listed name", "GET /metrics", "Host: gate.example.com:443", 200, 200},
		{"localhost", "GET /metrics", "Host: LocalHost.:8081", 200, 200},
		{"IPv6", "GET /metrics", "Host: [::1]:8081", 200, 200},

		{"probe under any name", "GET /readyz", "Host: lb.example.com", 200, 200},
		{"probe by HEAD", "HEAD /healthz", "Host: 10.1.2.3:8081", 200, 200},
		{"scrape by pod address", "GET /metrics", "Host: 10.1.2.3:8081", 200, 200},
		{"scrape by service", "GET /metrics", "Host: gatekeeper:8081", 403, 200},
		{"scrape by a service named like a domain", "GET /metrics", "Host: app:8081", 403, 200},
		{"scrape by service and namespace", "GET /metrics", "Host: gatekeeper.default:8081", 403, 200},
		{"scrape by full service name", "GET /metrics", "Host: gatekeeper.sync.svc.cluster.local:8081", 403, 200},
		{"API by service", "GET /api/status", "Host: gatekeeper:8081", 403, 401},
	} {
		t.Run(tt.name, func(t *testing.T) {
			headers := strings.FieldsFunc(tt.headers, func(r rune) bool { return r == '|' })
			if got := open.call(tt.request, "", headers...).Code; got != tt.open {
				t.Errorf("with no token set: got %d, want %d", got, tt.open)
			}
			if got := locked.call(tt.request, "", headers...).Code; got != tt.locked {
				t.Errorf("with a token set: got %d, want %d", got, tt.locked)
			}
		})
	}
	if open.gate.Status().Paused || locked.gate.Status().Paused {
		t.Error("a refused request paused the gate")
	}
}
