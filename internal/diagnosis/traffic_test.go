package diagnosis

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

func TestWhenEveryRequestFails(t *testing.T) {
	for answer, want := range map[string][]string{
		"500": {"Every request has failed with 500 for 20 s: todos.", "upstream's log"},
		"401": {"Every request has failed with 401 for 20 s: todos.", "credentials"},
		"400": {"Every request has failed with 400 for 20 s: todos.", "migration"},
		"cut": {"Every request has broken off for 20 s: todos.", "midway"},
	} {
		inRig(t, middleware.Options{}, func(r *rig) {
			repeat(20*time.Second, func() { r.ask("todos", "Answer: "+answer) })
			r.expect("requests_failing", want...)

			repeat(quietFor+time.Second, func() { r.ask("todos") })
			r.expect("clear", "In the last minute 40 of 62 requests failed.")
		})
	}
}

func TestWhenOneTableFails(t *testing.T) {
	for answer, code := range map[string]string{"500": "tables_failing", "403": "tables_rejected"} {
		inRig(t, middleware.Options{}, func(r *rig) {
			repeat(2*time.Minute, func() {
				r.ask("todos")
				r.ask("public.Audit", "Answer: "+answer)
			})
			r.expect(code, "Requests for audit have failed with "+answer+" for 2 min.")
			pass(forgetAfter)
			r.expect("clear")
		})
	}
}

func TestWhatIsNoTrouble(t *testing.T) {
	for name, send := range map[string]func(*rig){
		"a stray 404":    func(r *rig) { r.ask("favicon", "Answer: 404") },
		"409s":           func(r *rig) { repeat(5*time.Second, func() { r.ask("todos", "Answer: 409") }) },
		"quick hang-ups": func(r *rig) { repeat(5*time.Second, func() { r.ask("todos", "Takes: 1s")() }) },
		"requests that an operator ends": func(r *rig) {
			repeat(5*time.Second, func() {
				r.ask("todos", "Takes: 1h")
				r.gate.End(r.gate.Permits()[0].ID)
			})
		},
		"slow probes": func(r *rig) {
			for i := range 5 {
				r.ask(fmt.Sprint("todos&offset=0_0&handle=old&where=", i), "Takes: 5s")
			}
			pass(15 * time.Second)
		},
		"one 500 among successes": func(r *rig) {
			r.ask("todos", "Answer: 500")
			r.ask("todos")
		},
	} {
		t.Run(name, func(t *testing.T) {
			inRig(t, middleware.Options{}, func(r *rig) {
				send(r)
				pass(3 * time.Second)
				r.expect("clear")
			})
		})
	}
}

func TestRefusalsAreNotBlamedOnTheUpstream(t *testing.T) {
	inRig(t, middleware.Options{Limits: admission.Limits{Existing: 1}}, func(r *rig) {
		r.ask("todos")
		r.ask("todos", "Takes: 1h")
		repeat(5*time.Second, func() { r.ask("todos") })
		r.expect("saturated", "The existing limit of 1 is reached")
	})
}

func TestFrozenUpstream(t *testing.T) {
	inRig(t, middleware.Options{}, func(r *rig) {
		r.ask("todos")
		r.ask("notes")
		r.ask("todos", "Takes: 1h")
		repeat(20*time.Second, func() { r.ask("notes") })
		r.expect("tables_unanswered", "left 1 request for todos unanswered for up to 20 s")

		r.ask("notes", "Takes: 1h")
		pass(20 * time.Second)
		r.expect("upstream_frozen", "has answered nothing for 20 s, with 2 requests open: notes and todos.")
	})
}

func TestQuietRequestOfAnotherAPIIsNotOverdue(t *testing.T) {
	inRig(t, middleware.Options{Protocol: protocol.Generic()}, func(r *rig) {
		r.ask("feed")
		r.ask("feed", "Takes: 1h")
		pass(time.Minute)
		r.expect("clear")
	})
}

func TestClientsThatGiveUpOnAFrozenUpstream(t *testing.T) {
	inRig(t, middleware.Options{}, func(r *rig) {
		r.ask("todos")
		pass(time.Minute)
		for range 3 {
			hangUp := r.ask("todos", "Takes: 1h")
			pass(5 * time.Second)
			hangUp()
		}
		pass(time.Second)
		r.expect("requests_failing", "Every request has gone unanswered")
	})
}

func TestFailuresAreTracedAndBounded(t *testing.T) {
	inRig(t, middleware.Options{}, func(r *rig) {
		for i := range 2 * maxFailures {
			r.ask("todos&secret=hunter2", "Answer: 500", "From: 192.0.2.7", fmt.Sprint("X-Request-Id: req-", i))
			r.ask(fmt.Sprint("junk", i), "Answer: 400")
		}
		traffic := r.opts.Traffic
		failures := traffic.Failures()
		if got := failures[1]; got.Table != "todos" || got.Answer != "500" || got.Client != "192.0.2.7" || got.RequestID != "req-999" || got.Key == "" {
			r.t.Errorf("got %+v, want the last request for todos", got)
		}
		if len(failures) != maxFailures || len(traffic.failures.streaks) != maxFailingTables || strings.Contains(fmt.Sprint(failures), "hunter2") {
			r.t.Errorf("%d failures and %d tables are kept, want the bounds and no secret", len(failures), len(traffic.failures.streaks))
		}
		if got := r.Report().Tables[0]; got.Name != "todos" || got.Failing.Failures != 2*maxFailures {
			r.t.Errorf("got %+v, want todos with all its failures", got)
		}
	})
}

func TestUntrustedProxy(t *testing.T) {
	const forwarded = "X-Forwarded-For: 198.51.100.1"
	inRig(t, middleware.Options{}, func(r *rig) {
		repeat(10*time.Second, func() {
			r.ask("todos", "From: 10.0.0.1", forwarded)
			r.ask("todos", "From: 192.0.2.1")
			r.ask("todos", "From: 192.0.2.66", forwarded) // a client's own claim
		})
		r.expect("clear")

		repeat(30*time.Second, func() { r.ask("todos", "From: 172.16.0.9", forwarded) })
		r.expect("clear untrusted_proxy", "Everybody behind the proxy at 172.16.0.9 counts as one client.", "TRUSTED_PROXIES")
	})
}

// The handler stands in for the cache, which answers without the gate.
func TestEachResponseCountsOnceOnARealConnection(t *testing.T) {
	gate, err := middleware.New(middleware.Options{})
	if err != nil {
		t.Fatal(err)
	}
	traffic := NewTraffic(gate, nil)
	counted := traffic.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/hints":
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(http.StatusNotModified)
		case "/stream":
			_, _ = io.WriteString(w, "a")
			if err := http.NewResponseController(w).Flush(); err != nil {
				t.Error(err)
			}
			_, _ = io.WriteString(w, "b")
		}
	}))
	server := httptest.NewServer(counted)
	for _, path := range []string{"/hints", "/stream", "/empty"} {
		resp, err := server.Client().Get(server.URL + path)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
	}
	server.Close()
	if got, want := traffic.totals(), (Answers{OK: 2, Redirected: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// BenchmarkTraffic is all that the diagnosis adds to a read that succeeds.
func BenchmarkTraffic(b *testing.B) {
	for _, name := range []string{"healthy", "while a table fails"} {
		b.Run(name, func(b *testing.B) {
			gate, err := middleware.New(middleware.Options{})
			if err != nil {
				b.Fatal(err)
			}
			traffic := NewTraffic(gate, nil)
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/v1/shape?table=audit", nil)
			if name != "healthy" {
				traffic.fail(r, Cut)
			}
			release := middleware.Release{Permit: middleware.Permit{Table: "public.todos", Status: http.StatusOK}}
			var observer middleware.Observer = trafficObserver{traffic}
			handler := traffic.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.WriteHeader(http.StatusOK)
				observer.Released(r, release)
			}))
			b.ReportAllocs()
			for b.Loop() {
				handler.ServeHTTP(w, r)
			}
		})
	}
}
