package tracing

import (
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

// throughTheBinary sends one request that is full of secrets through a real
// gate, stops the gate, and returns what that exported on its way out.
func throughTheBinary(t *testing.T, query string, upstream http.HandlerFunc) *collector {
	t.Helper()
	var c collector
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v1/health" {
			upstream(w, r)
		}
	}))
	defer server.Close()
	g := gatetest.New(t, "UPSTREAMS=eu="+server.URL, "TRUSTED_PROXIES=127.0.0.1", "ACCESS_LOG=true", "LOG_LEVEL=debug",
		"OTEL_EXPORTER_OTLP_ENDPOINT="+c.listenHTTP(t), "OTEL_BSP_SCHEDULE_DELAY=3600000")

	r := callersRequest(g.URL + "/v1/shape?table=items&secret=hunter2&api_secret=hunter2&where=hunter2&" + query)
	r.RequestURI, r.Close = "", true
	r.Header.Set("Authorization", "Bearer hunter2")
	r.Header.Set("X-Forwarded-For", "203.0.113.7")
	r.Header.Set("X-Request-Id", "req-1")
	resp, err := http.DefaultClient.Do(r)
	if err != nil {
		t.Fatal(err)
	}
	body, _ := io.ReadAll(resp.Body)
	resp.Body.Close()
	if err := g.Stop(t.Context()); err != nil {
		t.Fatal(err)
	}
	if all := c.text() + g.Log() + string(body); strings.Contains(all, "hunter2") {
		t.Errorf("a secret is in %s", all)
	}
	if got := g.Records("request")[0].Text("trace_id"); got != callerTrace {
		t.Errorf("the access log has the trace %q, want the caller's", got)
	}
	for key, want := range map[string]string{"gatekeeper.client": "203.0.113.7", "gatekeeper.request_id": "req-1", "gatekeeper.upstream": "eu"} {
		if got := valueOf(c.span(t, serverSpan), key).GetStringValue(); got != want {
			t.Errorf("the server span has the %s %q, want %q", key, got, want)
		}
	}
	return &c
}

func TestPermitSpanLinksTheCallerToTheUpstream(t *testing.T) {
	parents := make(chan string, 1)
	c := throughTheBinary(t, "offset=-1", func(w http.ResponseWriter, r *http.Request) {
		parents <- r.Header.Get("Traceparent")
		_, _ = io.WriteString(w, "[1,2,3]")
	})
	request, permit := c.span(t, serverSpan), c.span(t, "gatekeeper.permit")
	if hex.EncodeToString(request.ParentSpanId) != callerSpan || string(permit.ParentSpanId) != string(request.SpanId) {
		t.Errorf("got %s, want the permit under the request under the caller", c.text())
	}
	if got, want := <-parents, "00-"+callerTrace+"-"+hex.EncodeToString(permit.SpanId)+"-01"; got != want {
		t.Errorf("the upstream got the parent %s, want %s", got, want)
	}
	if valueOf(permit, "gatekeeper.class").GetStringValue() != "initial" || valueOf(permit, "gatekeeper.wait_ms") == nil ||
		valueOf(permit, "gatekeeper.bytes_sent").GetIntValue() != 7 || valueOf(permit, "gatekeeper.release_reason").GetStringValue() != "done" {
		t.Errorf("got %s, want an initial permit that is done after 7 bytes", permit)
	}
}

func TestCutBodyIsAnErrorOnBothSpans(t *testing.T) {
	c := throughTheBinary(t, "offset=-1", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "[1,")
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	})
	request, permit := c.span(t, serverSpan), c.span(t, "gatekeeper.permit")
	if request.Status.Code != tracepb.Status_STATUS_CODE_ERROR || valueOf(request, "http.response.status_code").GetIntValue() != 200 {
		t.Errorf("got %s, want an error after a 200", request)
	}
	if valueOf(permit, "gatekeeper.release_reason").GetStringValue() != "error" || valueOf(permit, "gatekeeper.bytes_sent").GetIntValue() != 3 {
		t.Errorf("got %s, want an error after 3 bytes", permit)
	}
}

func TestFailedProbeAndRefusalAreVisible(t *testing.T) {
	c := throughTheBinary(t, "offset=0_0&handle=stale", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusInternalServerError)
	})
	if got := valueOf(c.span(t, "gatekeeper.probe"), "http.response.status_code").GetIntValue(); got != 500 {
		t.Errorf("the probe has the status %d, want 500", got)
	}
	if got := valueOf(c.span(t, serverSpan), "gatekeeper.refused").GetStringValue(); got != "upstream" {
		t.Errorf("the request was refused for %q, want upstream", got)
	}
}

// serverSpan is the name of a GET's span: a proxied path has no route to add.
const serverSpan = "GET"
