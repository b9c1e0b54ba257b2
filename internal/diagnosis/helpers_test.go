package diagnosis

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/internal/route"
	"github.com/gatekeeper/gatekeeper/middleware"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is a monitor of a real gate in a synctest bubble. Its upstream is healthy,
// and answers a request after as long as its Takes header says, with the status in
// its Answer header, or with "cut". The gate trusts 10.0.0.0/8.
type rig struct {
	*Monitor
	t       *testing.T
	gate    *middleware.Gate
	handler http.Handler
	log     bytes.Buffer // read it once the bubble is at rest
	clients sync.WaitGroup

	unrouted  [route.Untrusted + 1]atomic.Uint64
	overLimit atomic.Int64
}

func inRig(t *testing.T, opts middleware.Options, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		gate, err := middleware.New(opts)
		if err != nil {
			t.Fatal(err)
		}
		traffic := NewTraffic(gate, []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")})
		r := &rig{t: t, gate: gate, handler: traffic.Handler(gate.Handler(http.HandlerFunc(upstream)))}
		r.Monitor = Start(Options{
			Gate: gate, Traffic: traffic, Logger: slog.New(slog.NewTextHandler(&r.log, nil)), ShuttingDown: func() bool { return false },
			Outside: Outside{func(why route.Reason) uint64 { return r.unrouted[why].Load() }, r.overLimit.Load},
		})
		t.Cleanup(func() {
			_ = gate.Drain(t.Context()) // which has ended, so the holders are cut
			r.clients.Wait()
			_ = gate.Drain(context.Background())
			r.Close()
		})
		test(r)
	})
}

func upstream(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/v1/health" {
		_, _ = io.WriteString(w, `{"status":"active"}`)
		return
	}
	if takes, err := time.ParseDuration(r.Header.Get("Takes")); err == nil && pause.For(r.Context(), takes) != nil {
		return
	}
	w.Header().Set("Electric-Handle", "h")
	if status, err := strconv.Atoi(r.Header.Get("Answer")); err == nil {
		w.WriteHeader(status)
	}
	_, _ = io.WriteString(w, "[")
	if r.Header.Get("Answer") == "cut" {
		panic(http.ErrAbortHandler)
	}
}

// ask sends a first request for a table's shape, and returns once it has ended or
// is blocked. Headers are "Name: value", and "From" is the peer's address.
func (r *rig) ask(table string, headers ...string) (hangUp func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	req := httptest.NewRequestWithContext(ctx, http.MethodGet, "/v1/shape?offset=-1&table="+table, nil)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if req.Header.Set(name, value); name == "From" {
			req.RemoteAddr = value + ":1234"
		}
	}
	r.clients.Go(func() {
		defer func() { _ = recover() }() // as net/http's server does
		r.handler.ServeHTTP(httptest.NewRecorder(), req)
	})
	synctest.Wait()
	return cancel
}

// repeat calls send twice a second.
func repeat(d time.Duration, send func()) {
	for end := time.Now().Add(d); time.Now().Before(end); pass(500 * time.Millisecond) {
		send()
	}
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// expect checks the findings' codes, and that their words hold each of texts.
func (r *rig) expect(codes string, texts ...string) {
	r.t.Helper()
	var found []string
	findings := r.Report().Findings
	for _, f := range findings {
		found = append(found, string(f.Code))
	}
	if got := strings.Join(found, " "); got != codes {
		r.t.Errorf("found %q, want %q: %v", got, codes, findings)
	}
	for _, text := range texts {
		if !strings.Contains(fmt.Sprint(findings), text) {
			r.t.Errorf("the findings lack %q: %v", text, findings)
		}
	}
}
