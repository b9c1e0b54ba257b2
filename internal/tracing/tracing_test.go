package tracing

import (
	"encoding/hex"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"

	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

func TestMain(m *testing.M) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "OTEL_") {
			_ = os.Unsetenv(name)
		}
	}
	gatetest.Main(m)
}

const (
	callerTrace = "4bf92f3577b34da6a3ce929d0e0e4736"
	callerSpan  = "00f067aa0ba902b7"
)

// start sets variables, given without their OTEL_, and calls Start.
func start(t testing.TB, pairs ...string) (*Tracing, error) {
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv("OTEL_"+name, value)
	}
	tracing, err := Start(t.Context(), slog.New(slog.DiscardHandler), "v1.2.3")
	if tracing != nil {
		t.Cleanup(func() { _ = tracing.Close() })
	}
	return tracing, err
}

func mustStart(t testing.TB, pairs ...string) *Tracing {
	t.Helper()
	tracing, err := start(t, pairs...)
	if tracing == nil {
		t.Fatalf("tracing did not start: %v", err)
	}
	return tracing
}

func traced(tracing *Tracing, next http.Handler) http.Handler {
	address := func(*http.Request) string { return "203.0.113.7" }
	return tracing.Middleware(address, func(*http.Request) []attribute.KeyValue { return nil })(next)
}

func callersRequest(target string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, target, nil)
	r.Header.Set("Traceparent", "00-"+callerTrace+"-"+callerSpan+"-01")
	return r
}

func flush(t *testing.T, tracing *Tracing) {
	t.Helper()
	if err := tracing.Provider.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestNothingStartsUnlessAskedFor(t *testing.T) {
	const endpoint = "EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1"
	for _, pairs := range [][]string{
		nil,
		{"SERVICE_NAME=gate", "EXPORTER_OTLP_PROTOCOL=grpc"},
		{"EXPORTER_OTLP_ENDPOINT= "},
		{endpoint, "SDK_DISABLED=True"},
		{endpoint, "TRACES_EXPORTER=None"},
	} {
		t.Run(fmt.Sprint(pairs), func(t *testing.T) {
			if tracing, err := start(t, pairs...); tracing != nil || err != nil {
				t.Errorf("got %v and %v, want neither", tracing, err)
			}
		})
	}
}

func TestBadVariablesAreNamedAndNotQuoted(t *testing.T) {
	for _, pair := range []string{
		"TRACES_EXPORTER=hunter2",
		"EXPORTER_OTLP_PROTOCOL=hunter2",
		"EXPORTER_OTLP_TRACES_PROTOCOL=http",
		"EXPORTER_OTLP_ENDPOINT=hunter2:4317",
		"EXPORTER_OTLP_ENDPOINT=http://u:hunter2@127.0.0.1:1",
		`EXPORTER_OTLP_TRACES_ENDPOINT="http://127.0.0.1:1"`,
		"RESOURCE_ATTRIBUTES=hunter2",
	} {
		t.Run(pair, func(t *testing.T) {
			_, err := start(t, "EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1", "TRACES_SAMPLER=TraceIdRatio", pair)
			name, _, _ := strings.Cut(pair, "=")
			if got := fmt.Sprint(err); !strings.HasPrefix(got, "OTEL_"+name+" must") || strings.Contains(got, "hunter2") {
				t.Errorf("got %q, want what OTEL_%s must be", got, name)
			}
		})
	}
}

func TestUnknownSamplerOrPropagatorIsLoggedAndIgnored(t *testing.T) {
	for _, pair := range []string{
		"TRACES_SAMPLER=hunter2",
		"TRACES_SAMPLER=parentbased_jaeger_remote",
		"TRACES_SAMPLER_ARG=10%",
		"PROPAGATORS=hunter2",
		"PROPAGATORS=hunter2,tracecontext",
	} {
		t.Run(pair, func(t *testing.T) {
			var c collector
			var log strings.Builder
			name, value, _ := strings.Cut(pair, "=")
			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", c.listenHTTP(t))
			t.Setenv("OTEL_TRACES_SAMPLER", "traceidratio")
			t.Setenv("OTEL_"+name, value)
			tracing, err := Start(t.Context(), slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn})), "v1.2.3")
			if err != nil {
				t.Fatal(err)
			}
			traced(tracing, http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), callersRequest("/"))
			flush(t, tracing)
			if got := hex.EncodeToString(c.span(t, "GET").TraceId); got != callerTrace {
				t.Errorf("got the trace %s, want the caller's", got)
			}
			if got := log.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, "OTEL_"+name+" must") || strings.Contains(got, value) {
				t.Errorf("got the log %q, want one warning that names the variable and not its value", got)
			}
		})
	}
}

func TestSpansReachTheCollectorInTheCallersTrace(t *testing.T) {
	for name, settings := range map[string]func(*testing.T, *collector) []string{
		"an endpoint alone": func(t *testing.T, c *collector) []string {
			return []string{"EXPORTER_OTLP_ENDPOINT= " + c.listenHTTP(t) + "/ "}
		},
		"an endpoint for traces": func(t *testing.T, c *collector) []string {
			return []string{"EXPORTER_OTLP_TRACES_ENDPOINT=" + c.listenHTTP(t) + "/v1/traces"}
		},
		"gRPC": func(t *testing.T, c *collector) []string {
			return []string{"EXPORTER_OTLP_ENDPOINT=" + c.listenGRPC(t), "EXPORTER_OTLP_PROTOCOL= GRPC"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			var c collector
			tracing := mustStart(t, settings(t, &c)...)
			traced(tracing, http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), callersRequest("/v1/shape"))
			flush(t, tracing)

			span := c.span(t, "GET")
			if trace, parent := hex.EncodeToString(span.TraceId), hex.EncodeToString(span.ParentSpanId); trace != callerTrace || parent != callerSpan {
				t.Errorf("got trace %s and parent %s, want the caller's", trace, parent)
			}
			if got := valueOf(span, "http.response.status_code").GetIntValue(); got != 404 {
				t.Errorf("got status %d, want 404", got)
			}
			if !strings.Contains(c.text(), `"gatekeeper"`) || !strings.Contains(c.text(), "v1.2.3") {
				t.Errorf("the service's name or version is not in %s", c.text())
			}
		})
	}
}

func TestStandardVariablesAreHonoured(t *testing.T) {
	var c collector
	tracing := mustStart(t, "EXPORTER_OTLP_ENDPOINT="+c.listenHTTP(t),
		"SERVICE_NAME=front-door", "PROPAGATORS=B3", "TRACES_SAMPLER=parentbased_always_off")
	handler := traced(tracing, http.NotFoundHandler())
	handler.ServeHTTP(httptest.NewRecorder(), callersRequest("/")) // not B3, so not sampled
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("B3", callerTrace+"-"+callerSpan+"-1")
	handler.ServeHTTP(httptest.NewRecorder(), r)
	flush(t, tracing)
	if trace := hex.EncodeToString(c.span(t, "GET").TraceId); trace != callerTrace || !strings.Contains(c.text(), "front-door") {
		t.Errorf("got %s, want the B3 caller's span from front-door", c.text())
	}
}

func TestConsoleWritesToStandardOutput(t *testing.T) {
	out, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	stdout := os.Stdout
	os.Stdout = out
	tracing := mustStart(t, "TRACES_EXPORTER=console")
	os.Stdout = stdout

	traced(tracing, http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), callersRequest("/"))
	flush(t, tracing)
	if got, _ := os.ReadFile(out.Name()); !strings.Contains(string(got), `"TraceID":"`+callerTrace) {
		t.Errorf("got %q, want the span as JSON", got)
	}
}

func TestHungCollectorHoldsUpNoRequest(t *testing.T) {
	release := make(chan struct{})
	hung := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-release
	}))
	defer hung.Close()
	tracing := mustStart(t, "EXPORTER_OTLP_ENDPOINT="+hung.URL, "BSP_MAX_QUEUE_SIZE=8",
		"EXPORTER_OTLP_TIMEOUT=3600000", "BSP_EXPORT_TIMEOUT=3600000")

	handler := traced(tracing, http.NotFoundHandler())
	for range 1000 { // a request that waited for room in the queue would wait for an hour
		handler.ServeHTTP(httptest.NewRecorder(), callersRequest("/"))
	}
	if err := tracing.Close(); err == nil {
		t.Error("Close reported that the spans were sent")
	}
	close(release)
}
