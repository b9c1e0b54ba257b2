package middleware_test

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware"
)

func TestClassification(t *testing.T) {
	data, err := os.ReadFile("../testdata/classification.json")
	if err != nil {
		t.Fatal(err)
	}
	var cases []struct {
		Name, Request string
		Permits       []string
		Status        int
	}
	if err := json.Unmarshal(data, &cases); err != nil {
		t.Fatal(err)
	}
	for _, tc := range cases {
		t.Run(tc.Name+"/initial free", func(t *testing.T) {
			bubble(t, fixed(1), func(t *testing.T, r *rig) {
				r.get("table=known&offset=-1")
				equal(t, "status", r.get(tc.Request).Code, tc.Status)
				equalList(t, "permits", r.classes()[1:], tc.Permits...)
			})
		})
		t.Run(tc.Name+"/initial full", func(t *testing.T) {
			bubble(t, fixed(1), func(t *testing.T, r *rig) {
				r.get("table=known&offset=-1")
				blocker := r.start("table=stuck&offset=-1")
				if c := r.get(tc.Request); slices.Contains(tc.Permits, "initial") {
					wantOutcome(t, "503 initial timeout", c)
					equal(t, "requests upstream", r.upstream.count(""), 2)
				} else {
					equal(t, "status", c.Code, tc.Status)
					equal(t, "wait", c.took, 0)
				}
				blocker.wait()
			})
		})
	}
}

func TestCanceledRequestTakesNoPermit(t *testing.T) {
	bubble(t, fixed(1), func(t *testing.T, r *rig) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		wantOutcome(t, "503", r.get("table=a&offset=-1", func(req *http.Request) { *req = *req.WithContext(ctx) }))
		equalList(t, "permits", r.classes())
		equal(t, "requests upstream", r.upstream.count(""), 0)
	})
}

func TestKeyHeadersTellResourcesApart(t *testing.T) {
	bubble(t, middleware.Options{KeyHeaders: []string{" x-tenant "}}, func(t *testing.T, r *rig) {
		for _, tenant := range []string{"a", "b", "a"} {
			r.get("table=t&offset=-1", header("X-Tenant", tenant))
		}
		equalList(t, "permits", r.classes(), "initial", "initial", "existing")
	})
}

func TestWhatForgetsAShape(t *testing.T) {
	answer := func(status int, handle string) func(http.ResponseWriter, *http.Request) bool {
		return func(w http.ResponseWriter, r *http.Request) bool {
			if r.URL.Path == "/v1/health" {
				return false
			}
			w.Header().Set("Electric-Handle", handle)
			w.WriteHeader(status)
			return true
		}
	}
	const read = "table=t&offset=0_0&handle=old"
	tests := []struct {
		name, request string
		status        int
		handle, next  string
	}{
		{"a stale client", read, 409, "t-0", "existing"},
		{"a new handle", read, 409, "t-1", "initial"},
		{"a new handle on a 200", read, 200, "t-1", "initial"},
		{"a 409 without a handle", read, 409, "", "initial"},
		{"a 404", read, 404, "", "initial"},
		{"a 500", read, 500, "", "initial"},
		{"a 503", read, 503, "", "initial"},
		{"a 401", read, 401, "", "existing"},
		{"a subset's 500", "POST " + read, 500, "", "existing"},
		{"a delete", "DELETE table=t", 202, "", "initial"},
		{"a delete that is refused", "DELETE table=t", 405, "", "existing"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
				r.get("table=t&offset=-1")
				r.upstream.setIntercept(answer(tt.status, tt.handle))
				equal(t, "status", r.get(tt.request).Code, tt.status)
				r.get("table=t&offset=-1")
				classes := r.classes()
				equal(t, "class of the next request", classes[len(classes)-1], tt.next)
			})
		})
	}
}

func TestRefusal(t *testing.T) {
	opts := fixed(1)
	opts.Limits.MaxWait = 0
	bubble(t, opts, func(t *testing.T, r *rig) {
		blocker := r.start("table=stuck&offset=-1")
		c := r.get("table=t&where=secret&offset=-1", header("Origin", "https://app.example"))
		equal(t, "body", c.Body.String(), `{"code":"concurrent_request_limit_exceeded",`+
			`"message":"gatekeeper: too many requests of this class are under way","class":"initial","reason":"full"}`)
		for name, want := range map[string]string{
			"Content-Type":                  "application/json",
			"Cache-Control":                 "no-store",
			"Retry-After":                   "1",
			"Access-Control-Allow-Origin":   "https://app.example",
			"Access-Control-Expose-Headers": "Retry-After",
		} {
			equal(t, name, c.Header().Get(name), want)
		}

		returns := map[string]int{}
		for _, c := range r.crowd(1000, "table=t#&offset=-1") {
			returns[c.Header().Get("Retry-After")]++
		}
		equal(t, "seconds with returns", len(returns), 30)
		blocker.wait()
	})
}

func TestMaxWaitBoundsAllWaitingTogether(t *testing.T) {
	bubble(t, fixed(1), func(t *testing.T, r *rig) {
		r.get("table=known&offset=-1")
		r.upstream.snapshot = 4 * time.Second
		waiter := r.start("table=new&offset=-1")
		follower := r.start("table=new&offset=-1")
		time.Sleep(3 * time.Second)
		r.start("table=known&offset=0_0&handle=known-0&live") // takes the existing permit
		wantOutcome(t, "200", waiter)
		wantOutcome(t, "503 existing timeout", follower)
		equal(t, "wait", follower.took, 20*time.Second)

		late := r.get("table=known&offset=-1", func(req *http.Request) {
			*req = *req.WithContext(middleware.Waited(req.Context(), 19*time.Second))
		})
		equal(t, "wait of one who had waited before", late.took, time.Second)
	})
}

func TestFullQueueRefusesAtOnce(t *testing.T) {
	opts := fixed(1)
	opts.Limits.MaxWaiters = 2
	for name, line := range map[string]string{"for a permit": "table=t#&offset=-1", "for a flight": "table=t&offset=-1"} {
		t.Run(name, func(t *testing.T) {
			bubble(t, opts, func(t *testing.T, r *rig) {
				r.upstream.snapshot = time.Second
				calls := r.crowd(4, line)
				wantOutcome(t, "503 initial full", calls[3])
				equal(t, "wait", calls[3].took, 0)
				wantOutcome(t, "200", calls[:3]...)
			})
		})
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	_, err := middleware.New(middleware.Options{
		Limits: admission.Limits{Subset: -1}, KeyHeaders: []string{"no good"}, StallTimeout: -1, ResponseTimeout: -1,
	})
	for _, want := range []string{"Subset", `"no good"`, "StallTimeout", "ResponseTimeout"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v does not name %s", err, want)
		}
	}
}
