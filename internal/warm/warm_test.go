package warm

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/store"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/proxy"
)

var discard = slog.New(slog.DiscardHandler)

func TestMain(m *testing.M) { gatetest.Main(m) }

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func sqliteURL(tb testing.TB) string { return "sqlite:" + filepath.Join(tb.TempDir(), "state.db") }

// openStore returns the records of one gate in the store at url.
func openStore(tb testing.TB, url string) *store.Shard {
	tb.Helper()
	return openWhole(tb, url).Shard("", "http://configured")
}

func openWhole(tb testing.TB, url string) *store.Store {
	tb.Helper()
	st, err := store.Open(tb.Context(), url)
	must(tb, err)
	tb.Cleanup(func() { must(tb, st.Close()) })
	return st
}

// seed records the tables' shapes, the first as the most recently used.
func seed(tb testing.TB, st *store.Shard, tables ...string) {
	tb.Helper()
	usedAt := time.Now().UnixMilli()
	for batch := range slices.Chunk(tables, store.BatchSize) {
		shapes := make([]store.Shape, len(batch))
		for i, table := range batch {
			usedAt--
			shapes[i] = store.Shape{Definition: "table=" + table, UsedAt: usedAt}
		}
		must(tb, st.Record(tb.Context(), shapes))
	}
}

func listen(tb testing.TB, opts sim.Options) (*sim.Electric, *sim.Server) {
	tb.Helper()
	electric := sim.New(opts)
	server, err := sim.Listen(electric)
	must(tb, err)
	tb.Cleanup(server.Close)
	return electric, server
}

// serve returns the URL of a stand-in for Electric.
func serve(tb testing.TB, h http.HandlerFunc) string {
	server := httptest.NewServer(h)
	tb.Cleanup(server.Close)
	return server.URL
}

// options puts a gate with a fixed initial limit, and a proxy, in front of target.
func options(tb testing.TB, st *store.Shard, target string, limit int) Options {
	tb.Helper()
	limits := admission.DefaultLimits()
	limits.Initial, limits.InitialMin = limit, limit
	upstream, err := url.Parse(target)
	must(tb, err)
	logger := slog.New(slog.NewTextHandler(tb.Output(), nil))
	p, err := proxy.New(proxy.Options{Upstream: upstream, Logger: logger})
	must(tb, err)
	gate, err := middleware.New(middleware.Options{Limits: limits, Health: p})
	must(tb, err)
	tb.Cleanup(func() {
		_ = gate.Drain(tb.Context()) // which has ended, so this cuts what is left
		p.Close()
	})
	return Options{
		Store: st, Logger: logger, Target: target, Retention: time.Hour,
		Gate: gate, Upstream: gate.Handler(p), Capacity: 10_000, Expiry: time.Hour,
	}
}

// impatient returns a Warmer that retries almost at once.
func impatient(opts Options) *Warmer {
	w := New(opts)
	w.backoff = func(int) time.Duration { return 100 * time.Millisecond }
	return w
}

// background runs f until stop is called or the test ends.
func background(tb testing.TB, f func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(tb.Context())
	var running sync.WaitGroup
	running.Go(func() { f(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	tb.Cleanup(stop)
	return stop
}

// request is a client's request through the gate, and returns its status.
func request(opts Options, method, target string, header ...string) int {
	r, w := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
	for pair := range slices.Chunk(header, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	opts.Upstream.ServeHTTP(w, r)
	return w.Code
}

func mustRun(tb testing.TB, w *Warmer) Report {
	tb.Helper()
	report, err := w.Run(tb.Context(), func(Progress) {})
	must(tb, err)
	return report
}

// await waits until got returns want.
func await[T comparable](tb testing.TB, what string, got func() T, want T) {
	tb.Helper()
	gatetest.Eventually(tb, func() error {
		if got := got(); got != want {
			return fmt.Errorf("%s: got %+v, want %+v", what, got, want)
		}
		return nil
	})
}

// A requestLog notes which tables an upstream is asked for from their start.
type requestLog struct {
	mu     sync.Mutex
	tables []string
}

func (j *requestLog) note(r *http.Request) {
	if q := r.URL.Query(); q.Get("offset") == "-1" {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.tables = append(j.tables, q.Get("table"))
	}
}

func (j *requestLog) all() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.tables)
}

func (j *requestLog) count(table string) int {
	return len(slices.DeleteFunc(j.all(), func(t string) bool { return t != table }))
}
