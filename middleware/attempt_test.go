package middleware_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/gatekeeper/gatekeeper/middleware"
)

// exits lists the ways out of a handler. Each client hangs up after a second.
var exits = []struct {
	name, reason, panicked string
	serve                  http.HandlerFunc
}{
	{"success", "done", "", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "abc") }},
	{"silence", "done", "", func(http.ResponseWriter, *http.Request) {}},
	{"error", "error", "", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }},
	{"panic", "panic", "boom", func(http.ResponseWriter, *http.Request) { panic("boom") }},
	{"abort", "error", http.ErrAbortHandler.Error(), func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "abc")
		panic(http.ErrAbortHandler)
	}},
	{"disconnect", "canceled", "", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "abc")
		<-r.Context().Done()
	}},
}

func TestEveryExitReleasesItsPermitOnce(t *testing.T) {
	modes := map[string]func(*http.Request) (bool, error){
		"learned": nil,
		"present": func(*http.Request) (bool, error) { return true, nil },
		"absent":  func(*http.Request) (bool, error) { return false, nil },
	}
	for _, exit := range exits {
		for mode, exists := range modes {
			t.Run(exit.name+"/"+mode, func(t *testing.T) {
				opts := fixed(2)
				opts.Exists = exists
				bubble(t, opts, func(t *testing.T, r *rig) {
					r.handler = r.Handler(exit.serve)
					for i := range 100 {
						c := r.start("table=t&offset=-1")
						time.Sleep(time.Second)
						c.hangUp()
						equal(t, "panic", c.wait().panicked, exit.panicked)
						equal(t, "reason", r.reasons()[i], exit.reason)
					}

					r.handler = r.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second) }))
					calls := r.crowd(3, "table=t#&offset=-1")
					equal(t, "permits that fit afterwards", len(r.Permits()), 2)
					wantOutcome(t, "200", calls...)
				})
			})
		}
	}
}

func TestStreamHoldsItsPermitToTheEnd(t *testing.T) {
	bubble(t, fixed(1), func(t *testing.T, r *rig) {
		r.handler = r.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			for range 3 {
				fmt.Fprint(w, "data: x\n\n")
				w.(http.Flusher).Flush()
				time.Sleep(time.Hour) // far beyond every timeout
			}
		}))
		c := r.start("table=t&offset=-1")
		time.Sleep(150 * time.Minute)
		if held := r.Permits(); len(held) != 1 || held[0].Bytes != 27 || held[0].Status != http.StatusOK || held[0].Name != "t" {
			t.Errorf("permits = %+v, want one for t with 27 bytes", held)
		}
		wantOutcome(t, "200", c)
		equalList(t, "releases", r.reasons(), "done")
	})
}

func recordSpans(t *testing.T) (*sdktrace.TracerProvider, *tracetest.SpanRecorder) {
	recorder := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
	t.Cleanup(func() { _ = provider.Shutdown(t.Context()) })
	return provider, recorder
}

func attribute(span sdktrace.ReadOnlySpan, key string) string {
	for _, a := range span.Attributes() {
		if string(a.Key) == key {
			return a.Value.String()
		}
	}
	return ""
}

func TestPermitSpanEndsOnEveryExit(t *testing.T) {
	for _, exit := range exits {
		t.Run(exit.name, func(t *testing.T) {
			provider, recorder := recordSpans(t)
			bubble(t, middleware.Options{TracerProvider: provider}, func(t *testing.T, r *rig) {
				r.handler = r.Handler(exit.serve)
				c := r.start("table=t&offset=-1")
				c.hangUp()
				c.wait()
				span := recorder.Ended()[0]
				equal(t, "name", span.Name(), "gatekeeper.permit")
				equal(t, "class", attribute(span, "gatekeeper.class"), "initial")
				equal(t, "reason", attribute(span, "gatekeeper.release_reason"), exit.reason)
				equal(t, "bytes", attribute(span, "gatekeeper.bytes_sent"), map[int]string{0: "0", 3: "3"}[c.Body.Len()])
			})
		})
	}
}

func TestTraceShowsWaitProbeAndRefusal(t *testing.T) {
	provider, recorder := recordSpans(t)
	bubble(t, fixed(1), func(t *testing.T, r *rig) {
		r.upstream.snapshot = 16 * time.Second
		r.start("table=a&offset=-1")
		r.upstream.with(func() { r.upstream.snapshot = 4500 * time.Millisecond })
		ctx, request := provider.Tracer("test").Start(t.Context(), "request")
		traced := func(req *http.Request) { *req = *req.WithContext(ctx) }
		served := r.start("table=b&offset=0_0&handle=dead", traced)
		wantOutcome(t, "503 initial timeout", r.start("table=c&offset=-1", traced))
		served.wait()
		request.End()

		var names []string
		spans := recorder.Ended()
		for _, span := range spans {
			equal(t, "trace", span.SpanContext().TraceID(), request.SpanContext().TraceID())
			names = append(names, span.Name()+":"+attribute(span, "gatekeeper.wait_ms"))
		}
		equalList(t, "spans", names, "gatekeeper.wait:", "gatekeeper.wait:", "gatekeeper.probe:", "gatekeeper.probe:",
			"gatekeeper.permit:16000", "gatekeeper.permit:0", "request:20000")
		equal(t, "the probe's parent", spans[2].Parent().SpanID(), spans[4].SpanContext().SpanID())
		equal(t, "the permit's parent", spans[4].Parent().SpanID(), request.SpanContext().SpanID())
		equal(t, "refusal", attribute(spans[6], "gatekeeper.refused"), "timeout")
		equal(t, "status", spans[6].Status().Code, codes.Error)
	})
}
