package collapse_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/collapse"
	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/middleware"
)

const (
	poll     = "/v1/shape?table=t&offset=0_0&handle=h&live=true"
	snapshot = "/v1/shape?table=t&offset=-1"
)

// A rig is a collapser before an upstream, in a bubble.
type rig struct {
	*collapse.Collapser
	t               *testing.T
	handler         http.Handler
	calls, canceled atomic.Int32
	clients         []*client
}

// public answers with the number of the call.
func public(w http.ResponseWriter, call int32) {
	w.Header().Add("Cache-Control", "public, max-age=5")
	fmt.Fprint(w, "call ", call)
}

// bubble runs test with an upstream that answers after a second.
func bubble(t *testing.T, opts collapse.Options, answer func(w http.ResponseWriter, call int32), test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		c, err := collapse.New(opts)
		if err != nil {
			t.Fatal(err)
		}
		r := &rig{Collapser: c, t: t}
		r.upstream(func(w http.ResponseWriter, _ *http.Request, call int32) { answer(w, call) })
		test(t, r)
		for _, c := range r.clients {
			c.hangUp()
			c.body()
		}
		synctest.Wait() // for the handlers of clients that are not the rig's own
		stats := c.Stats()
		equal(t, "followers left behind", stats.Followers, 0)
		equal(t, "polls left apart", stats.Apart, collapse.Apart{})
		time.Sleep(time.Hour + time.Second)
		equal(t, "bytes left behind once all has expired", c.Stats().Bytes, 0)
	})
}

// upstream replaces the upstream by another that answers after a second.
func (r *rig) upstream(answer func(w http.ResponseWriter, req *http.Request, call int32)) {
	r.handler = r.Handler(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Context().Err() != nil {
			return
		}
		call := r.calls.Add(1)
		select {
		case <-time.After(time.Second):
			answer(w, req, call)
		case <-req.Context().Done():
			r.canceled.Add(1)
		}
	}))
}

// gated replaces the upstream by next, behind a gate.
func (r *rig) gated(opts middleware.Options, next http.Handler) *middleware.Gate {
	gate, err := middleware.New(opts)
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _ = gate.Drain(r.t.Context()) })
	r.handler = r.Handler(gate.Handler(next))
	return gate
}

// electric replaces the upstream by the simulator, behind a gate.
func (r *rig) electric(opts sim.Options) (*sim.Electric, *middleware.Gate) {
	e := sim.New(opts)
	r.t.Cleanup(e.Stop)
	return e, r.gated(middleware.Options{}, e)
}

type client struct {
	*httptest.ResponseRecorder
	hangUp  context.CancelFunc
	done    chan struct{}
	took    time.Duration
	aborted bool

	received atomic.Int64
	stalls   atomic.Bool  // it accepts nothing
	pace     atomic.Int64 // how long it takes over each write
	cut      chan struct{}
	cutOnce  sync.Once
}

func (c *client) SetWriteDeadline(time.Time) error {
	c.cutOnce.Do(func() { close(c.cut) })
	return nil
}

func (c *client) Write(p []byte) (int, error) {
	if c.stalls.Load() {
		<-c.cut
		return 0, io.ErrClosedPipe
	}
	time.Sleep(time.Duration(c.pace.Load()))
	c.received.Add(int64(len(p)))
	return c.ResponseRecorder.Write(p)
}

// start sends a GET with headers given as "Name: value".
func (r *rig) start(target string, headers ...string) *client {
	return r.send(http.MethodGet, target, headers...)
}

// get is start, and waits for the answer.
func (r *rig) get(target string, headers ...string) *client {
	c := r.start(target, headers...)
	c.body()
	return c
}

func (r *rig) send(method, target string, headers ...string) *client {
	ctx, cancel := context.WithCancel(r.t.Context())
	req := httptest.NewRequestWithContext(ctx, method, target, nil)
	for _, line := range headers {
		name, value, _ := strings.Cut(line, ": ")
		req.Header.Add(name, value)
	}
	c := &client{ResponseRecorder: httptest.NewRecorder(), hangUp: cancel, done: make(chan struct{}), cut: make(chan struct{})}
	r.clients = append(r.clients, c)
	go func() {
		defer close(c.done)
		defer func(start time.Time) {
			cause := recover()
			if c.took, c.aborted = time.Since(start), cause != nil; c.aborted && cause != http.ErrAbortHandler { //nolint:errorlint // a panic value
				panic(cause)
			}
		}(time.Now())
		r.handler.ServeHTTP(c, req)
	}()
	synctest.Wait()
	return c
}

func (c *client) body() string {
	<-c.done
	return c.Body.String()
}

func (c *client) field(name string) string {
	<-c.done
	return c.Header().Get(name)
}

func (c *client) hit() bool { return c.field("Cache-Status") == "gatekeeper; hit" }

// onward returns the URL at which a client of table t reads on after this answer.
func (c *client) onward() string {
	return "/v1/shape?table=t&handle=" + c.field("Electric-Handle") + "&offset=" + c.field("Electric-Offset")
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %.160v, want %.160v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}
