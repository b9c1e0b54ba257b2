package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

// A durableStream is a stream of text on the reference server, and its readers. It is
// written to behind the gate's back.
type durableStream struct {
	writer  *user
	path    string
	text    string // all that has been appended
	readers []*streamReader
}

func newDurableStream(t *testing.T, server, path string) *durableStream {
	t.Helper()
	s := &durableStream{writer: newUser(t, server, ""), path: path, text: "first;"}
	expectStatus(t, "creation", http.StatusCreated, s.writer.prompt(http.MethodPut, path, s.text))
	return s
}

func (s *durableStream) append(text string) {
	s.writer.t.Helper()
	expectStatus(s.writer.t, "append", http.StatusNoContent, s.writer.prompt(http.MethodPost, s.path, text))
	s.text += text
}

// join starts n readers at the stream's start. Each calls read again and again until the
// test ends, and has no timeout of its own.
func (s *durableStream) join(base string, n int, read func(*streamReader, context.Context) error) {
	t := s.writer.t
	u := newUser(t, base, "")
	u.client.Timeout = 0
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	for range n {
		r := &streamReader{user: u, path: s.path, offset: "-1"}
		s.readers = append(s.readers, r)
		running.Go(func() {
			for ctx := t.Context(); ctx.Err() == nil; {
				if read(r, ctx) != nil {
					r.failures.Add(1)
					_ = pause.For(ctx, 50*time.Millisecond)
				}
			}
		})
	}
}

// awaitAllBut waits until all but spare readers have exactly the stream's text.
func (s *durableStream) awaitAllBut(spare int) {
	s.writer.t.Helper()
	gatetest.Eventually(s.writer.t, func() error {
		var wrong []string
		for _, r := range s.readers {
			if got := r.got(); got != s.text {
				wrong = append(wrong, got)
			}
		}
		if len(wrong) > spare {
			return fmt.Errorf("readers of %s have %q, want %q", s.path, wrong, s.text)
		}
		return nil
	})
}

// troubled returns how many readers have had a request fail.
func (s *durableStream) troubled() (n int) {
	for _, r := range s.readers {
		n += min(1, int(r.failures.Load()))
	}
	return n
}

// A streamReader follows a stream, and resumes from the last offset that it was given.
type streamReader struct {
	user           *user
	path           string
	offset, cursor string
	failures       atomic.Int32

	mu   sync.Mutex
	text string
}

func (r *streamReader) got() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.text
}

func (r *streamReader) add(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.text += text
}

func (r *streamReader) target(live string) string {
	query := url.Values{"live": {live}, "offset": {r.offset}}
	if r.cursor != "" {
		query.Set("cursor", r.cursor)
	}
	return r.path + "?" + query.Encode()
}

// poll makes one long poll.
func (r *streamReader) poll(ctx context.Context) error {
	a := r.user.request(ctx, http.MethodGet, r.target("long-poll"), nil)
	if a.status/100 != 2 {
		return errors.Join(a.err, fmt.Errorf("status %d", a.status))
	}
	r.offset, r.cursor = a.header.Get("Stream-Next-Offset"), a.header.Get("Stream-Cursor")
	r.add(a.body)
	return nil
}

// listen reads one stream of events to its end. It takes data as soon as that comes.
func (r *streamReader) listen(ctx context.Context) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, r.user.url+r.target("sse"), nil)
	if err != nil {
		return err
	}
	resp, err := r.user.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	for events := bufio.NewReader(resp.Body); ; {
		event, err := readEvent(events)
		if err != nil {
			return err
		}
		switch name, data, _ := strings.Cut(strings.TrimSpace(event), "\ndata:"); name {
		case "event: data":
			r.add(data)
		case "event: control":
			var control struct{ StreamNextOffset, StreamCursor string }
			if err := json.Unmarshal([]byte(data), &control); err != nil {
				return err
			}
			r.offset, r.cursor = control.StreamNextOffset, control.StreamCursor
		}
	}
}
