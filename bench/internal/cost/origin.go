package cost

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	longPoll   = 20 * time.Second
	eventEvery = 10 * time.Millisecond
)

// Origin is the upstream of every cost case. It answers with Electric's headers,
// but from memory and with next to no work, so that the proxy is the bottleneck.
// The table says what is wanted: "1k", "1m" or "10m" for a body of that size,
// and "stuck…" for no answer.
type Origin struct {
	bodies map[string][]byte
	parked atomic.Int64 // now
	polls  atomic.Int64 // ever

	mu      sync.Mutex
	changed chan struct{}
}

// NewOrigin returns an origin with nothing parked.
func NewOrigin() *Origin {
	return &Origin{
		changed: make(chan struct{}),
		bodies:  map[string][]byte{"1k": jsonBody(1 << 10), "1m": jsonBody(1 << 20), "10m": jsonBody(10 << 20)},
	}
}

func jsonBody(size int) []byte {
	return fmt.Appendf(nil, `["%s"]`, bytes.Repeat([]byte("x"), size-len(`[""]`)))
}

// ServeHTTP expects the table first in the query, and a live flag last.
func (o *Origin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	query := r.URL.RawQuery
	_, table, _ := strings.Cut(query, "table=")
	table, _, _ = strings.Cut(table, "&")
	h := w.Header()
	h["Content-Type"] = []string{"application/json; charset=utf-8"}
	h["Cache-Control"] = []string{"public, max-age=5, stale-while-revalidate=5"}
	h["Access-Control-Allow-Origin"] = []string{"*"}
	h["Electric-Handle"] = []string{table}
	h["Electric-Offset"] = []string{"0_inf"}
	h["Electric-Up-To-Date"] = []string{""}

	switch {
	case strings.HasPrefix(table, "stuck"):
		o.park(r.Context(), time.Hour)
	case strings.HasSuffix(query, "live_sse=true"):
		serveEvents(w, r)
		return
	case strings.HasSuffix(query, "live=true"):
		o.polls.Add(1)
		o.park(r.Context(), longPoll)
	}
	body, ok := o.bodies[table]
	if !ok {
		body = o.bodies["1k"]
	}
	h["Content-Length"] = []string{strconv.Itoa(len(body))}
	_, _ = w.Write(body)
}

func (o *Origin) park(ctx context.Context, limit time.Duration) {
	o.mu.Lock()
	changed := o.changed
	o.mu.Unlock()
	o.parked.Add(1)
	defer o.parked.Add(-1)
	select {
	case <-changed:
	case <-time.After(limit):
	case <-ctx.Done():
	}
}

// change answers every parked poll.
func (o *Origin) change() {
	o.mu.Lock()
	defer o.mu.Unlock()
	close(o.changed)
	o.changed = make(chan struct{})
}

// serveEvents sends the time, again and again.
func serveEvents(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	for tick := time.Tick(eventEvery); r.Context().Err() == nil; <-tick {
		fmt.Fprintf(w, "data: %d\n\n", time.Now().UnixNano())
		w.(http.Flusher).Flush()
	}
}
