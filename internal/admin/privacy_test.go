package admin

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

// Every private value in this test holds the word "private".
func TestFailuresRevealNoCredentialOrQueryValue(t *testing.T) {
	t.Parallel()
	held := make(chan struct{})
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Query().Get("table") {
		case "broken":
			w.WriteHeader(http.StatusInternalServerError)
		case "cut":
			_, _ = io.WriteString(w, "[")
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		case "dropped":
			panic(http.ErrAbortHandler)
		case "silent":
			close(held)
			<-r.Context().Done()
		default:
			_, _ = io.WriteString(w, `{"status":"active"}`)
		}
	}))
	defer upstream.Close()

	var spans bytes.Buffer
	cmd := exec.Command(gatetest.Binary(t))
	cmd.Stdout = &spans
	gate, err := gatetest.Start(t.Context(), cmd, "UPSTREAM_URL="+upstream.URL, "OTEL_TRACES_EXPORTER=console",
		"LOG_LEVEL=debug", "ACCESS_LOG=true", "QUARANTINE_BURST=1", "MAX_WAIT=1s", "ADMIN_TOKEN=private-admin-token-0123")
	if err != nil {
		t.Fatal(err)
	}
	defer gate.Kill()

	ask := func(table string) string {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, gate.URL+"/v1/shape?offset=-1&table="+table+
			"&secret=private-1&api_secret=private-2&where=email%3D%27private-3%27&params[1]=private-4", nil)
		req.Header.Set("Authorization", "Bearer private-5")
		req.Close = true
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return ""
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body) // one is cut
		return string(body)
	}
	told := map[string]string{"answers": ask("broken") + ask("broken") + ask("cut")}

	silent := make(chan string)
	go func() { silent <- ask("silent") }()
	<-held
	for _, path := range []string{"/metrics", "/api/status", "/api/permits", "/api/failures", "/api/history", "/api/quarantine"} {
		body, err := gate.Admin(t.Context(), http.MethodGet, path, "")
		if err != nil {
			t.Fatal(err)
		}
		told[path] = string(body)
	}
	told["answers"] += ask("dropped")
	_ = upstream.Listener.Close()
	upstream.CloseClientConnections()
	told["answers"] += <-silent + ask("unreachable")

	if _, err := gate.Admin(t.Context(), http.MethodGet, "/readyz", ""); err != nil {
		t.Errorf("an outage failed the readiness probe: %v", err)
	}
	if err := gate.Stop(t.Context()); err != nil {
		t.Fatal(err)
	}
	told["log"], told["spans"] = gate.Log(), spans.String()

	for source, text := range told {
		if before, _, found := strings.Cut(text, "private"); found {
			t.Errorf("%s holds a private value after %q", source, before[max(0, len(before)-200):])
		}
	}
	// An empty source would pass too.
	for source, want := range map[string]string{
		"answers": "quarantined", "/api/permits": "silent", "/api/failures": "broken", "/api/quarantine": "broken", "log": "response lost", "spans": "gatekeeper.permit",
	} {
		if !strings.Contains(told[source], want) {
			t.Errorf("%s lacks %q:\n%s", source, want, told[source])
		}
	}
}
