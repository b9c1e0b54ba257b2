package sim_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// inBubble runs f in virtual time, with a service that it need not stop.
func inBubble(t *testing.T, opts sim.Options, f func(*testing.T, *sim.Electric)) {
	synctest.Test(t, func(t *testing.T) {
		e := sim.New(opts)
		defer e.Stop()
		f(t, e)
	})
}

func taking(d time.Duration) sim.Options { return sim.Options{Snapshot: sim.Snapshot{Time: d}} }

// An answer is a response read to its end.
type answer struct {
	status        int
	header        http.Header
	body          string
	headers, took time.Duration
	err           error
}

func (a answer) handle() string { return a.header.Get("Electric-Handle") }

func send(ctx context.Context, h http.Handler, method, target, body string) (a answer) {
	start := time.Now()
	defer func() { a.took = time.Since(start) }()
	req, err := http.NewRequestWithContext(ctx, method, "http://sim"+target, strings.NewReader(body))
	if err != nil {
		return answer{err: err}
	}
	res, err := sim.Transport(h).RoundTrip(req)
	if err != nil {
		return answer{err: err}
	}
	defer res.Body.Close()
	a = answer{status: res.StatusCode, header: res.Header, headers: time.Since(start)}
	text, err := io.ReadAll(res.Body)
	a.body, a.err = string(text), err
	return a
}

func get(h http.Handler, query string) answer {
	return send(context.Background(), h, http.MethodGet, "/v1/shape?"+query, "")
}

// begin sends a request, and lets it get as far as it can.
func begin(h http.Handler, query string) <-chan answer {
	answered := make(chan answer, 1)
	go func() { answered <- get(h, query) }()
	synctest.Wait()
	return answered
}

func pollOf(c sim.Client) string {
	return "live=true&table=" + c.Table + "&handle=" + c.Handle + "&offset=" + c.Offset
}

func expect(t *testing.T, got answer, status int, took time.Duration) {
	t.Helper()
	if got.err != nil || got.status != status || got.took != took {
		t.Errorf("got %d after %v (%v) %s, want %d after %v", got.status, got.took, got.err, got.body, status, took)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
