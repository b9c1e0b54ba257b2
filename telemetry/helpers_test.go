package telemetry

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/gatekeeper/gatekeeper/middleware"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is a gate in a synctest bubble. Paths under /ready exist. Its handler
// panics for a path that ends in /panic, fails for /broken, and holds /hold
// until the client leaves.
type rig struct {
	*middleware.Gate
	t       *testing.T
	handler http.Handler
}

func newRig(t *testing.T, opts middleware.Options) *rig {
	t.Helper()
	opts.Exists = func(r *http.Request) (bool, error) { return strings.HasPrefix(r.URL.Path, "/ready"), nil }
	gate, err := middleware.New(opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = gate.Drain(context.Background()) })
	return &rig{gate, t, gate.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/panic"):
			panic("boom")
		case strings.HasSuffix(r.URL.Path, "/hold"):
			<-r.Context().Done()
		case strings.HasSuffix(r.URL.Path, "/broken"):
			w.WriteHeader(http.StatusInternalServerError)
		default:
			_, _ = io.WriteString(w, "hello")
		}
	}))}
}

// get sends a request, and returns once it has ended or is blocked.
func (r *rig) get(target string) (hangUp func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	go func() {
		defer func() { _ = recover() }() // as net/http's server does
		r.handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, target, nil))
	}()
	synctest.Wait()
	return func() {
		cancel()
		synctest.Wait()
	}
}

// logBuffer collects JSON records.
type logBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *logBuffer) logger() *slog.Logger {
	return slog.New(NewLogHandler(slog.NewJSONHandler(b, nil)))
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

// expect checks that exactly these records were written since the last call,
// each with at least the given "key=value" fields, separated by "|".
func (b *logBuffer) expect(t *testing.T, want ...string) {
	t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.buf.Reset()

	if got := strings.Count(b.buf.String(), "\n"); got != len(want) {
		t.Fatalf("got %d records, want %d:\n%s", got, len(want), &b.buf)
	}
	for _, fields := range want {
		line, _ := b.buf.ReadBytes('\n')
		var record map[string]json.RawMessage
		if err := json.Unmarshal(line, &record); err != nil {
			t.Fatal(err)
		}
		for field := range strings.SplitSeq(fields, "|") {
			key, value, _ := strings.Cut(field, "=")
			if got := strings.Trim(string(record[key]), `"`); got != value {
				t.Errorf("%s is %q, want %q, in %s", key, got, value, line)
			}
		}
	}
}
