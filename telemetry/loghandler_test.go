package telemetry

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/gatekeeper/gatekeeper/middleware"
)

func TestRecordInsideAPermitCarriesItsSpan(t *testing.T) {
	var (
		log  logBuffer
		want string
		gate = newRig(t, middleware.Options{TracerProvider: sdktrace.NewTracerProvider()})
	)
	gate.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		span := trace.SpanFromContext(r.Context())
		want = "trace_id=" + span.SpanContext().TraceID().String() + "|span_id=" + span.SpanContext().SpanID().String() +
			"|class=existing|key=" + gate.Permits()[0].Key.String()
		log.logger().With("app", "notes").InfoContext(r.Context(), "inside", slog.String("shape", "mine"))
	})).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/ready?secret=hunter2", nil))

	if text := log.String(); strings.Contains(text, "hunter2") || strings.Count(text, `"shape"`) != 1 {
		t.Errorf("got %s, want no query and one shape", text)
	}
	log.expect(t, want+"|app=notes|shape=mine")
}

func TestRecordOutsideASpanIsUntouched(t *testing.T) {
	var log logBuffer
	log.logger().InfoContext(t.Context(), "outside")
	log.expect(t, "msg=outside|trace_id=|class=")
}
