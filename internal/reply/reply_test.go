package reply_test

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strconv"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/reply"
)

func TestError(t *testing.T) {
	const origin, allowed, exposed = "https://app.example", "Access-Control-Allow-Origin", "Access-Control-Expose-Headers"
	for name, c := range map[string]struct {
		answer              reply.Answer
		request, host, want http.Header
		body                string
	}{
		"a refusal": {
			answer: reply.Answer{Status: 503, RetryAfter: 1500 * time.Millisecond, Code: "c", Message: "m", Class: "initial", Reason: "full"},
			want:   http.Header{"Retry-After": {"2"}, exposed: {"Retry-After"}, allowed: {"*"}},
			body:   `{"code":"c","message":"gatekeeper: m","class":"initial","reason":"full"}`,
		},
		"the client's fault is not to be retried": {
			answer:  reply.Answer{Status: 400, Message: `a "b"`},
			request: http.Header{"Origin": {origin}},
			want:    http.Header{allowed: {origin}},
			body:    `{"message":"gatekeeper: a \"b\""}`,
		},
		"a page with cookies": {
			answer:  reply.Answer{Status: 413},
			request: http.Header{"Origin": {origin}, "Cookie": {"a=b"}},
			want:    http.Header{allowed: {origin}, "Access-Control-Allow-Credentials": {"true"}},
			body:    `{}`,
		},
		"the host's CORS prevails, and its length does not": {
			answer:  reply.Answer{Status: 429, RetryAfter: time.Second},
			request: http.Header{"Origin": {origin}, "Cookie": {"a=b"}},
			host:    http.Header{allowed: {"https://own.example"}, exposed: {"X"}, "Content-Length": {"9"}},
			want:    http.Header{"Retry-After": {"1"}, allowed: {"https://own.example"}, exposed: {"Retry-After", "X"}},
			body:    `{}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := httptest.NewRecorder()
			maps.Copy(w.Header(), c.host)
			reply.Error(w, &http.Request{Header: c.request}, c.answer)
			c.want.Set("Content-Type", "application/json")
			c.want.Set("Cache-Control", "no-store")
			if w.Code != c.answer.Status || w.Body.String() != c.body || !reflect.DeepEqual(w.Header(), c.want) {
				t.Errorf("got %d %v %s, want %d %v %s", w.Code, w.Header(), w.Body, c.answer.Status, c.want, c.body)
			}
		})
	}
}

func TestReturnsAreSpread(t *testing.T) {
	seen := map[int]bool{}
	for range 200 {
		w := httptest.NewRecorder()
		reply.Error(w, &http.Request{}, reply.Answer{Status: http.StatusBadGateway})
		seconds, _ := strconv.Atoi(w.Header().Get("Retry-After"))
		seen[seconds] = true
	}
	if seen[0] || len(seen) < 3 {
		t.Errorf("got Retry-After of %v, want several values, and all above 0", seen)
	}
}
