package tracing

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
)

// export serves one request, and returns what a collector got of it.
func export(t *testing.T, r *http.Request, next http.HandlerFunc) *collector {
	var c collector
	tracing := mustStart(t, "EXPORTER_OTLP_ENDPOINT="+c.listenHTTP(t))
	traced(tracing, next).ServeHTTP(httptest.NewRecorder(), r)
	flush(t, tracing)
	return &c
}

func TestQueryReachesTheHandlerAndNoSpan(t *testing.T) {
	const target = "/v1%2Fshape?secret=hunter2&where=name%3D'hunter2';&api%5Fsecret=hunter2&hunter2"
	r := callersRequest("http://user:hunter2@gate" + target)
	for _, header := range []string{"Authorization", "Cookie", "Referer", "Baggage", "X-Forwarded-For"} {
		r.Header.Set(header, "k=hunter2")
	}
	var seen string
	c := export(t, r, func(_ http.ResponseWriter, r *http.Request) { seen = r.URL.RequestURI() })
	if seen != target {
		t.Errorf("the handler saw %s, want %s", seen, target)
	}
	if strings.Contains(c.text(), "hunter2") {
		t.Errorf("a secret is in %s", c.text())
	}
	if got := valueOf(c.span(t, "GET"), "client.address").GetStringValue(); got != "203.0.113.7" {
		t.Errorf("got the client %q, want the one that the gate believes", got)
	}
}

func TestOddPathIsExportedWithinBounds(t *testing.T) {
	c := export(t, callersRequest("/%ff%00"+strings.Repeat("x", 50000)), http.NotFound)
	if got := valueOf(c.span(t, "GET"), "url.path").GetStringValue(); got == "" || len(got) > maxValueLength {
		t.Errorf("got a path of %d bytes, want 1 to %d", len(got), maxValueLength)
	}
}

func TestPanicMarksTheSpanAndTravelsOn(t *testing.T) {
	for name, c := range map[string]struct {
		before func(http.ResponseWriter)
		status int64
	}{
		"before the headers": {func(w http.ResponseWriter) { w.WriteHeader(http.StatusEarlyHints) }, 0},
		"after the headers":  {func(w http.ResponseWriter) { w.WriteHeader(http.StatusPartialContent) }, 206},
		"in the body":        {func(w http.ResponseWriter) { _, _ = io.WriteString(w, "half") }, 200},
	} {
		t.Run(name, func(t *testing.T) {
			var received collector
			tracing := mustStart(t, "EXPORTER_OTLP_ENDPOINT="+received.listenHTTP(t))
			defer func() {
				if got := recover(); got != "hunter2" {
					t.Errorf("recovered %v, want the handler's panic", got)
				}
				flush(t, tracing)
				span := received.span(t, "GET")
				status := valueOf(span, "http.response.status_code").GetIntValue()
				if span.Status.Code != tracepb.Status_STATUS_CODE_ERROR || status != c.status || strings.Contains(received.text(), "hunter2") {
					t.Errorf("got %s, want an error with status %d and without the panic's value", span, c.status)
				}
			}()
			traced(tracing, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				c.before(w)
				panic("hunter2")
			})).ServeHTTP(httptest.NewRecorder(), callersRequest("/"))
		})
	}
}

func TestClientThatLeavesIsNoError(t *testing.T) {
	ctx, leave := context.WithCancel(t.Context())
	c := export(t, callersRequest("/").WithContext(ctx), func(w http.ResponseWriter, _ *http.Request) {
		leave()
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	if span := c.span(t, "GET"); span.Status.Code == tracepb.Status_STATUS_CODE_ERROR || !valueOf(span, "gatekeeper.client_left").GetBoolValue() {
		t.Errorf("got %s, want no error and a client that left", span)
	}
}

func TestHandlersKeepControlOfTheConnection(t *testing.T) {
	tracing := mustStart(t, "EXPORTER_OTLP_ENDPOINT="+new(collector).listenHTTP(t))
	errs := make(chan string, 1)
	server := httptest.NewServer(traced(tracing, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		rc := http.NewResponseController(w)
		before := fmt.Sprint(rc.EnableFullDuplex(), rc.SetWriteDeadline(time.Now().Add(time.Hour)), rc.Flush())
		conn, _, err := rc.Hijack()
		if err == nil {
			conn.Close()
		}
		errs <- fmt.Sprint(before, err)
	})))
	defer server.Close()
	resp, err := http.Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	resp.Body.Close()
	if got := <-errs; got != "<nil> <nil> <nil><nil>" {
		t.Errorf("got the errors %s, want none", got)
	}
}

func BenchmarkMiddleware(b *testing.B) {
	sink := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	b.Cleanup(sink.Close)
	handler := traced(mustStart(b, "EXPORTER_OTLP_ENDPOINT="+sink.URL), http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	w, r := httptest.NewRecorder(), callersRequest("/v1/shape?table=items&offset=0_0&handle=1-1")
	b.ReportAllocs()
	for b.Loop() {
		handler.ServeHTTP(w, r)
	}
}
