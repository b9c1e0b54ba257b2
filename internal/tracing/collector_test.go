package tracing

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// A collector receives OTLP exports.
type collector struct {
	collectorpb.UnimplementedTraceServiceServer

	mu       sync.Mutex
	received collectorpb.ExportTraceServiceRequest
}

func (c *collector) Export(_ context.Context, export *collectorpb.ExportTraceServiceRequest) (*collectorpb.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	proto.Merge(&c.received, export)
	return &collectorpb.ExportTraceServiceResponse{}, nil
}

func (c *collector) listenHTTP(t testing.TB) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var export collectorpb.ExportTraceServiceRequest
		body, _ := io.ReadAll(r.Body)
		if err := proto.Unmarshal(body, &export); err != nil || r.URL.Path != "/v1/traces" {
			t.Errorf("got %v at %s, want protobuf at /v1/traces", err, r.URL.Path)
		}
		_, _ = c.Export(r.Context(), &export)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func (c *collector) listenGRPC(t testing.TB) (url string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	collectorpb.RegisterTraceServiceServer(server, c)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return "http://" + listener.Addr().String()
}

// text returns all that was received.
func (c *collector) text() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.received.String()
}

// span returns the one span of that name.
func (c *collector) span(t *testing.T, name string) *tracepb.Span {
	t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	var found []*tracepb.Span
	for _, resource := range c.received.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			for _, span := range scope.Spans {
				if span.Name == name {
					found = append(found, span)
				}
			}
		}
	}
	if len(found) != 1 {
		t.Fatalf("got %d spans named %s, want 1, in %s", len(found), name, &c.received)
	}
	return found[0]
}

func valueOf(span *tracepb.Span, key string) *commonpb.AnyValue {
	for _, attr := range span.Attributes {
		if attr.Key == key {
			return attr.Value
		}
	}
	return nil
}
