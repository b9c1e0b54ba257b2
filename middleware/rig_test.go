package middleware_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware"
)

// A rig is a gate in front of a fake Electric, with a record of what the gate did.
type rig struct {
	*middleware.Gate
	t        *testing.T
	upstream *electric
	handler  http.Handler

	mu       sync.Mutex
	admitted []middleware.Permit
	released []middleware.Release
	refused  []middleware.Refusal
	changes  []middleware.ChangeKind
}

// newRig checks, when the test ends, that every permit has come back exactly once.
func newRig(t *testing.T, opts middleware.Options) *rig {
	gate, err := middleware.New(opts)
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{Gate: gate, t: t, upstream: &electric{shapes: map[string]string{}}}
	r.handler = gate.Handler(r.upstream)
	gate.Observe(r)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		if err := gate.Drain(ctx); err != nil {
			t.Error(err)
		}
		for _, c := range gate.Status().Classes {
			if c.InUse != 0 || c.Pending != 0 {
				t.Errorf("left behind: %+v", c)
			}
		}
		if in, out := len(r.classes()), len(r.reasons()); in != out {
			t.Errorf("%d permits admitted, %d released", in, out)
		}
	})
	return r
}

// bubble runs a test on a rig in virtual time.
func bubble(t *testing.T, opts middleware.Options, test func(t *testing.T, r *rig)) {
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t, opts)) })
}

// fixed returns options with n permits in each class.
func fixed(n int) middleware.Options {
	return middleware.Options{Limits: admission.Limits{Initial: n, InitialMin: n, Existing: n, Subset: n, MaxWait: 20 * time.Second}}
}

func (r *rig) Admitted(_ *http.Request, p middleware.Permit)  { note(r, &r.admitted, p) }
func (r *rig) Released(_ *http.Request, p middleware.Release) { note(r, &r.released, p) }
func (r *rig) Refused(_ *http.Request, f middleware.Refusal)  { note(r, &r.refused, f) }
func (r *rig) Changed(c middleware.Change)                    { note(r, &r.changes, c.Kind) }

func note[T comparable](r *rig, list *[]T, event T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*list = append(*list, event)
}

func pluck[T, U comparable](r *rig, list *[]T, field func(T) U) []U {
	r.mu.Lock()
	defer r.mu.Unlock()
	values := []U{}
	for _, event := range *list {
		values = append(values, field(event))
	}
	return values
}

func (r *rig) classes() []string {
	return pluck(r, &r.admitted, func(p middleware.Permit) string { return p.Class.String() })
}

func (r *rig) reasons() []string {
	return pluck(r, &r.released, func(p middleware.Release) string { return p.Reason.String() })
}

func (r *rig) initial() middleware.ClassStatus { return r.Status().Classes[admission.Initial] }

// A call is a request under way in a bubble.
type call struct {
	*httptest.ResponseRecorder
	hangUp   context.CancelFunc
	done     chan struct{}
	took     time.Duration
	panicked string
}

// start sends "METHOD target", or a GET for a query or a path, and returns when
// the request can get no further.
func (r *rig) start(line string, edits ...func(*http.Request)) *call {
	method, target, ok := strings.Cut(line, " ")
	if !ok {
		method, target = http.MethodGet, line
	}
	if target[0] != '/' {
		target = "/v1/shape?" + target
	}
	ctx, cancel := context.WithCancel(r.t.Context())
	req := httptest.NewRequestWithContext(ctx, method, target, nil)
	for _, edit := range edits {
		edit(req)
	}
	c := &call{ResponseRecorder: httptest.NewRecorder(), hangUp: cancel, done: make(chan struct{})}
	go func(start time.Time) {
		defer close(c.done)
		defer func() {
			if p := recover(); p != nil {
				c.panicked = fmt.Sprint(p)
			}
			c.took = time.Since(start)
		}()
		r.handler.ServeHTTP(c, req)
	}(time.Now())
	synctest.Wait()
	return c
}

func (r *rig) get(line string, edits ...func(*http.Request)) *call {
	return r.start(line, edits...).wait()
}

// crowd starts n requests, with the number of each in place of every '#'.
func (r *rig) crowd(n int, line string) (calls []*call) {
	for i := range n {
		calls = append(calls, r.start(strings.ReplaceAll(line, "#", fmt.Sprint(i))))
	}
	return calls
}

func (c *call) wait() *call {
	<-c.done
	return c
}

// outcome is the status, and for a refusal its class and reason too.
func (c *call) outcome() string {
	var refusal struct{ Class, Reason string }
	_ = json.Unmarshal(c.wait().Body.Bytes(), &refusal) // other bodies leave it empty
	return strings.TrimSpace(fmt.Sprint(c.Code, " ", refusal.Class, " ", refusal.Reason))
}

func wantOutcome(t *testing.T, want string, calls ...*call) {
	t.Helper()
	for i, c := range calls {
		if got := c.outcome(); got != want || c.panicked != "" {
			t.Fatalf("call %d = %q %s %s, want %q", i, got, c.Body, c.panicked, want)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func equalList(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func header(name, value string) func(*http.Request) {
	return func(r *http.Request) { r.Header.Add(name, value) }
}

// An electric is the least of Electric that the gate can tell from the real one.
// A shape is named by its table. "bad" is rejected, "broken" fails, and "stuck"
// takes an hour. A poll parks for 20s.
type electric struct {
	mu        sync.Mutex
	snapshot  time.Duration
	shapes    map[string]string // to handles
	version   int
	requests  []string
	intercept func(w http.ResponseWriter, r *http.Request) (handled bool)
}

func (e *electric) with(edit func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	edit()
}

func (e *electric) loseShapes() { e.with(func() { clear(e.shapes); e.version++ }) }

func (e *electric) setIntercept(f func(http.ResponseWriter, *http.Request) bool) {
	e.with(func() { e.intercept = f })
}

// count says how many requests held text.
func (e *electric) count(text string) (n int) {
	e.with(func() {
		for _, target := range e.requests {
			if strings.Contains(target, text) {
				n++
			}
		}
	})
	return n
}

func (e *electric) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var intercept func(http.ResponseWriter, *http.Request) bool
	e.with(func() { e.requests, intercept = append(e.requests, r.URL.RequestURI()), e.intercept })
	q := r.URL.Query()
	switch table := q.Get("table"); {
	case intercept != nil && intercept(w, r):
	case r.URL.Path == "/v1/health":
		fmt.Fprint(w, `{"status":"active"}`)
	case r.Method == http.MethodOptions:
		w.WriteHeader(http.StatusNoContent)
	case r.Method == http.MethodDelete:
		w.WriteHeader(http.StatusAccepted)
	case q.Get("secret") == "wrong", table == "bad":
		sleep(r, 10*time.Millisecond)
		w.WriteHeader(map[bool]int{true: http.StatusBadRequest, false: http.StatusUnauthorized}[table == "bad"])
	case table == "broken":
		w.WriteHeader(http.StatusInternalServerError)
	case table == "stuck":
		sleep(r, time.Hour)
	default:
		e.serveShape(w, r, table)
	}
}

func (e *electric) serveShape(w http.ResponseWriter, r *http.Request, table string) {
	var (
		handle string
		delay  time.Duration
	)
	e.with(func() {
		if e.shapes[table] == "" {
			e.shapes[table], delay = fmt.Sprint(table, "-", e.version), e.snapshot
		}
		handle = e.shapes[table]
	})
	w.Header().Set("Electric-Handle", handle)
	q := r.URL.Query()
	if offset := q.Get("offset"); offset != "-1" && offset != "now" && q.Get("handle") != handle {
		w.WriteHeader(http.StatusConflict)
		return
	}
	if q.Has("live") {
		delay = 20 * time.Second
	}
	if sleep(r, delay) {
		fmt.Fprint(w, "[]")
	}
}

// sleep reports false if the request was canceled first.
func sleep(r *http.Request, d time.Duration) bool {
	if d <= 0 { // see pause.For
		return r.Context().Err() == nil
	}
	select {
	case <-time.After(d):
		return true
	case <-r.Context().Done():
		return false
	}
}
