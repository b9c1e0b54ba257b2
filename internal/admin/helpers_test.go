package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gatekeeper/gatekeeper/internal/diagnosis"
	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
	"github.com/gatekeeper/gatekeeper/middleware"
)

func TestMain(m *testing.M) { gatetest.Main(m) }

// A rig is an admin server over real gates. The first one's handler takes as long
// as the request's "takes" parameter says, or else until it is ended, and then
// answers with the "status" parameter.
type rig struct {
	*Server
	t       *testing.T
	gate    *middleware.Gate
	handler http.Handler
	log     bytes.Buffer // read it only while no finding is due to be logged
	clients sync.WaitGroup
	sent    int // requests, which are numbered from req-1
}

func newRig(t *testing.T, gateOpts middleware.Options, opts Options) *rig {
	t.Helper()
	if opts.Shards == nil {
		opts.Shards = []Shard{{}}
	}
	for i := range opts.Shards {
		gate, err := middleware.New(gateOpts)
		if err != nil {
			t.Fatal(err)
		}
		opts.Shards[i].Gate, opts.Shards[i].Traffic = gate, diagnosis.NewTraffic(gate, nil)
	}
	first := opts.Shards[0]
	r := &rig{t: t, gate: first.Gate, handler: first.Traffic.Handler(first.Gate.Handler(http.HandlerFunc(upstream)))}
	opts.Gatherer, opts.Logger = prometheus.NewRegistry(), slog.New(slog.NewTextHandler(&r.log, nil))
	var err error
	if r.Server, err = New(opts); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = r.gate.Drain(t.Context()) // which has ended, so the holders are cut
		r.clients.Wait()
		_ = r.gate.Drain(context.Background())
		r.Close()
	})
	return r
}

func upstream(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/v1/health" {
		return
	}
	takes, err := time.ParseDuration(r.URL.Query().Get("takes"))
	if err != nil {
		takes = time.Hour
	}
	if pause.For(r.Context(), takes) == nil {
		status, _ := strconv.Atoi(r.URL.Query().Get("status"))
		w.Header().Set("Electric-Handle", "h")
		w.WriteHeader(cmp.Or(status, http.StatusOK))
	}
}

// subscribe sends a first request for the shape that query defines.
func (r *rig) subscribe(query string) { r.subscribeFrom("192.0.2.1", query) }

func (r *rig) subscribeFrom(client, query string) {
	req := httptest.NewRequestWithContext(r.t.Context(), http.MethodGet, "/v1/shape?offset=-1&"+query, nil)
	req.RemoteAddr = client + ":1234"
	r.sent++
	req.Header.Set("X-Request-Id", "req-"+strconv.Itoa(r.sent))
	r.clients.Go(func() { r.handler.ServeHTTP(httptest.NewRecorder(), req) })
}

// call sends a request such as "GET /api/status", with headers as "Name: value".
func (r *rig) call(request, body string, headers ...string) *httptest.ResponseRecorder {
	method, target, _ := strings.Cut(request, " ")
	req := httptest.NewRequest(method, "http://127.0.0.1:8081"+target, strings.NewReader(body))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if name == "Host" {
			req.Host = value
		} else {
			req.Header.Set(name, value)
		}
	}
	w := httptest.NewRecorder()
	r.ServeHTTP(w, req)
	return w
}

// expect checks an answer's status, and that its body holds text.
func (r *rig) expect(request, body string, status int, text string) {
	r.t.Helper()
	if w := r.call(request, body); w.Code != status || !strings.Contains(w.Body.String(), text) {
		r.t.Errorf("%s %s: got %d %s, want %d with %q", request, body, w.Code, w.Body, status, text)
	}
}

func (r *rig) expectLogged(text string) {
	r.t.Helper()
	if !strings.Contains(r.log.String(), text) {
		r.t.Errorf("the log lacks %q:\n%s", text, &r.log)
	}
}

func get[T any](r *rig, path string) (answer T) {
	r.t.Helper()
	w := r.call("GET "+path, "")
	if err := json.Unmarshal(w.Body.Bytes(), &answer); err != nil || w.Code != http.StatusOK {
		r.t.Fatalf("GET %s: %d %s: %v", path, w.Code, w.Body, err)
	}
	return answer
}
