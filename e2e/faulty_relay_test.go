package e2e

import (
	"bufio"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// A faultyRelay stands between the gate and a server, and passes GETs and HEADs on. The
// exported fields must be set before it serves.
type faultyRelay struct {
	// Public marks the answers to Durable Streams' long polls as fit to be shared.
	Public bool
	// BeforeEvent, if set, is called with each event of a stream, and may hold it back.
	BeforeEvent func(ctx context.Context, event string)

	server    string
	transport http.Transport

	mu      sync.Mutex
	mishaps map[string]sim.Mishap // those that have not struck, by path
}

// serve relays to server until the test ends, and returns the relay's URL.
func (f *faultyRelay) serve(t *testing.T, server string) string {
	f.server, f.mishaps = server, make(map[string]sim.Mishap)
	t.Cleanup(f.transport.CloseIdleConnections)
	return serveHandler(t, f.relay)
}

// strike makes m hit the next long poll of that path which the server answers with data.
func (f *faultyRelay) strike(path string, m sim.Mishap) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.mishaps[path] = m
}

// pending returns how many mishaps have yet to strike.
func (f *faultyRelay) pending() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.mishaps)
}

func (f *faultyRelay) take(path string) sim.Mishap {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer delete(f.mishaps, path)
	return f.mishaps[path]
}

func (f *faultyRelay) relay(w http.ResponseWriter, r *http.Request) {
	req, err := http.NewRequestWithContext(r.Context(), r.Method, f.server+r.RequestURI, nil)
	abortOn(err)
	resp, err := f.transport.RoundTrip(req)
	abortOn(err)
	defer resp.Body.Close()
	maps.Copy(w.Header(), resp.Header)

	poll := r.URL.Query().Get("live") == "long-poll"
	if poll && f.Public {
		w.Header().Set("Cache-Control", "public, max-age=60")
	}
	switch {
	case resp.Header.Get("Content-Type") == "text/event-stream":
		f.relayEvents(r.Context(), w, resp.Body)
	case poll && resp.StatusCode == http.StatusOK:
		spoil(r.Context(), w, resp.Body, f.take(r.URL.Path))
	default:
		w.WriteHeader(resp.StatusCode)
		_, err = io.Copy(w, resp.Body)
		abortOn(err)
	}
}

func (f *faultyRelay) relayEvents(ctx context.Context, w http.ResponseWriter, body io.Reader) {
	w.(http.Flusher).Flush()
	for events := bufio.NewReader(body); ; {
		event, err := readEvent(events)
		if errors.Is(err, io.EOF) {
			return
		}
		abortOn(err)
		if f.BeforeEvent != nil {
			f.BeforeEvent(ctx, event)
		}
		_, _ = io.WriteString(w, event)
		w.(http.Flusher).Flush()
	}
}

// spoil sends a body as the mishap says, and whole if that is 0.
func spoil(ctx context.Context, w http.ResponseWriter, from io.Reader, m sim.Mishap) {
	body, err := io.ReadAll(from)
	abortOn(err)
	switch m {
	case 0:
		_, _ = w.Write(body)
		return
	case sim.UnframedCut:
		// This makes net/http send no chunks, and close the connection after the body.
		w.Header().Set("Transfer-Encoding", "identity")
		w.Header().Del("Content-Length")
	}
	if m != sim.LostPoll {
		_, _ = w.Write(body[:len(body)/2])
		w.(http.Flusher).Flush()
	}
	if m == sim.LostPoll || m == sim.StalledBody {
		<-ctx.Done()
	}
	panic(http.ErrAbortHandler)
}

// abortOn drops a handler's connection if there is an error.
func abortOn(err error) {
	if err != nil {
		panic(http.ErrAbortHandler)
	}
}

// readEvent returns the next whole event of a stream, with the empty line that ends it.
func readEvent(events *bufio.Reader) (string, error) {
	var event strings.Builder
	for {
		line, err := events.ReadString('\n')
		if err != nil {
			return "", err
		}
		event.WriteString(line)
		if line == "\n" {
			return event.String(), nil
		}
	}
}
