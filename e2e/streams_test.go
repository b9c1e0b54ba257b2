package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

// promptly is far above what a request takes on a busy machine, and far below the
// waits that a gate in its way would cause.
const promptly = 8 * time.Second

// prompt is request for one that no other may hold up.
func (u *user) prompt(method, target, body string) answer {
	ctx, cancel := context.WithTimeout(u.t.Context(), promptly)
	defer cancel()
	return u.request(ctx, method, target, strings.NewReader(body), "Content-Type", "text/plain")
}

// awaitHeld waits until n requests hold a permit or share one that does.
func awaitHeld(t *testing.T, gate *gatetest.Gate, n int) {
	t.Helper()
	gatetest.Eventually(t, func() error {
		m, err := gate.Metrics(t.Context())
		if err != nil {
			return err
		}
		if held := m.Sum("gatekeeper_permits_in_use") + m["gatekeeper_collapse_followers"]; held < float64(n) {
			return fmt.Errorf("%v requests are under way, want %d", held, n)
		}
		return nil
	})
}

func TestDurableStreamsWorkAsWithoutAGate(t *testing.T) {
	const longPoll = 3 * time.Second
	server := serveStreams(t, longPoll)
	straight := newUser(t, server, "")
	// Each stream is made behind the gate's back, as one that is older than the gate.
	run := func(name string, test func(t *testing.T, u *user, gate *gatetest.Gate, stream, tail string)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stream := "/v1/stream/" + strings.ReplaceAll(name, " ", "-")
			made := straight.prompt(http.MethodPut, stream, "first")
			expectStatus(t, "creation", http.StatusCreated, made)
			u, gate := newGate(t, server, "", "PROTOCOL=durable-streams")
			test(t, u, gate, stream, made.header.Get("Stream-Next-Offset"))
		})
	}

	run("location", func(t *testing.T, u *user, gate *gatetest.Gate, stream, _ string) {
		expect(t, "Location", u.prompt(http.MethodPut, stream+"-new", "").header.Get("Location"), gate.URL+stream+"-new")
	})

	run("slow append", func(t *testing.T, u *user, gate *gatetest.Gate, stream, tail string) {
		tokens, model := io.Pipe()
		defer model.Close()
		appended := u.rush(1, func(int) answer {
			return u.request(t.Context(), http.MethodPost, stream, tokens, "Content-Type", "text/plain")
		})
		_, _ = io.WriteString(model, "one ")
		awaitHeld(t, gate, 1)
		expect(t, "read during the append", u.prompt(http.MethodGet, stream+"?offset=-1", "").body, "first")
		_, _ = io.WriteString(model, "two")
		model.Close()
		expectStatus(t, "append", http.StatusNoContent, appended()...)
		expect(t, "read afterwards", u.prompt(http.MethodGet, stream+"?offset="+tail, "").body, "one two")
	})

	for _, from := range []string{"now", "tail"} {
		run("polls from "+from, func(t *testing.T, u *user, gate *gatetest.Gate, stream, tail string) {
			poll := stream + "?live=long-poll&offset=" + strings.Replace(from, "tail", tail, 1)
			polls := u.rush(3, func(int) answer { return u.prompt(http.MethodGet, poll, "") })
			awaitHeld(t, gate, 3)
			time.Sleep(longPoll / 6) // for them to reach the server, which tells nobody
			expectStatus(t, "append", http.StatusNoContent, u.prompt(http.MethodPost, stream, "news"))
			for _, a := range polls() {
				expect(t, "poll", a.body, "news")
			}
		})
	}

	run("quiet polls", func(t *testing.T, u *user, _ *gatetest.Gate, stream, tail string) {
		start := time.Now()
		polls := u.rush(20, func(int) answer { return u.prompt(http.MethodGet, stream+"?live=long-poll&offset="+tail, "") })
		expectStatus(t, "poll", http.StatusNoContent, polls()...)
		if took := time.Since(start); took >= 2*longPoll {
			t.Errorf("the polls took %v, want about the server's %v", took, longPoll)
		}
	})

	run("events", func(t *testing.T, u *user, _ *gatetest.Gate, stream, tail string) {
		resp, err := u.client.Get(u.url + stream + "?live=sse&offset=" + tail)
		must(t, err)
		defer resp.Body.Close()
		expectStatus(t, "append", http.StatusNoContent, u.prompt(http.MethodPost, stream, "news"))
		for lines := bufio.NewScanner(resp.Body); lines.Scan(); {
			if strings.Contains(lines.Text(), "news") {
				return
			}
		}
		t.Error("the stream ended without the event")
	})

	run("deletion", func(t *testing.T, u *user, _ *gatetest.Gate, stream, _ string) {
		for _, step := range []struct {
			method string
			want   int
		}{{"GET", 200}, {"DELETE", 204}, {"GET", 404}, {"HEAD", 404}, {"PUT", 201}, {"GET", 200}} {
			expectStatus(t, step.method, step.want, u.prompt(step.method, stream, ""))
		}
	})
}
