package soak

import (
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// scripted is a service that writes its parts, and drops the connection at "".
type scripted struct {
	sim.Service
	contentType string
	parts       []string
}

func (s scripted) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", s.contentType)
	for _, part := range s.parts {
		if part == "" {
			panic(http.ErrAbortHandler)
		}
		_, _ = io.WriteString(w, part)
	}
}

// A soak that finds nothing is worth only as much as this test.
func TestRecorderCatchesWhatAGateCouldDoWrong(t *testing.T) {
	page := scripted{parts: []string{"ab", "cd"}}
	stream := scripted{contentType: "text/event-stream", parts: []string{"data: 1\n\n", "data: 2\n\n"}}
	for name, c := range map[string]struct {
		service scripted
		shard   string // that answers, where the client means ""
		tamper  func(*http.Response)
		got     string
		want    string // in the error
	}{
		"the right answer":        {service: page, got: "abcd"},
		"a stream ended early":    {service: stream, got: "data: 1\n\n"},
		"a stream cut in mid-way": {service: stream, got: "data: 1\n\nda", want: "got the body"},
		"other bytes":             {service: page, got: "abce", want: "got the body"},
		"a shortened body":        {service: page, got: "ab", want: "got the body"},
		"a hidden cut":            {service: scripted{parts: []string{"ab", ""}}, got: "ab", want: "of a cut body"},
		"another status": {service: page, got: "abcd", want: "got status 409",
			tamper: func(r *http.Response) { r.StatusCode = http.StatusConflict }},
		"another shape's answer": {service: page, got: "abcd", want: "got the answer to",
			tamper: func(r *http.Response) { r.Request.URL.RawQuery = "table=mine" }},
		"another user's answer": {service: page, got: "abcd", want: "got the answer to",
			tamper: func(r *http.Response) { r.Request.Header.Set("Authorization", "mine") }},
		"another shard's answer": {service: page, shard: "us", got: "abcd", want: "got the answer to"},
		"another tenant's answer": {service: page, got: "abcd", want: "got the answer to",
			tamper: func(r *http.Response) { r.Request.Header.Set(tenantHeader, "mine") }},
		"an invented answer": {service: page, got: "abcd", want: "no record",
			tamper: func(r *http.Response) { r.Header.Set(recordHeader, "7") }},
	} {
		t.Run(name, func(t *testing.T) {
			n := newRecorder(rand.New(rand.NewPCG(1, 1)), newCounter())
			req, w := httptest.NewRequest(http.MethodGet, "/?table=t", nil), httptest.NewRecorder()
			func() {
				defer func() { _ = recover() }()
				recorded{c.service, n, c.shard}.ServeHTTP(w, req)
			}()
			resp := w.Result()
			if resp.Request = req; c.tamper != nil {
				c.tamper(resp)
			}
			var body digest
			_, _ = io.WriteString(&body, c.got)

			err := n.verify(describe("", req, nil), resp, body)
			if (err != nil) != (c.want != "") || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want an error with %q", err, c.want)
			}
		})
	}
}

func TestRecorderCatchesAWriteThatIsSentTwice(t *testing.T) {
	n := newRecorder(rand.New(rand.NewPCG(1, 1)), newCounter())
	for _, write := range []string{"1", "2", "2"} {
		req := httptest.NewRequest(http.MethodPost, "/", nil)
		req.Header.Set(writeHeader, write)
		recorded{scripted{}, n, ""}.ServeHTTP(httptest.NewRecorder(), req)
	}
	if got := len(n.counter.problems); got != 1 {
		t.Errorf("got %d problems, want 1", got)
	}
}
