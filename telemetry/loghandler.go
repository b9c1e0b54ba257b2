package telemetry

import (
	"context"
	"log/slog"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
)

// spanFields names the span attributes that a record inherits. It is a list of
// what is safe, because other instrumentation puts whole URLs on spans.
var spanFields = map[attribute.Key]string{
	"gatekeeper.class": "class",
	"gatekeeper.shape": "shape",
	"gatekeeper.key":   "key",
}

// NewLogHandler wraps next so that a record written with a span in its context
// carries trace_id and span_id. Inside a permit's span it also carries class,
// shape and key, unless it has those fields already.
func NewLogHandler(next slog.Handler) slog.Handler { return logHandler{next} }

type logHandler struct{ slog.Handler }

func (h logHandler) Handle(ctx context.Context, r slog.Record) error {
	span := trace.SpanFromContext(ctx)
	ids := span.SpanContext()
	if !ids.IsValid() {
		return h.Handler.Handle(ctx, r)
	}
	r = r.Clone()
	r.AddAttrs(slog.String("trace_id", ids.TraceID().String()), slog.String("span_id", ids.SpanID().String()))

	// The SDK's spans can be read, though the API does not say so. Asking for
	// the method keeps the SDK out of programs that do not trace.
	if readable, ok := span.(interface{ Attributes() []attribute.KeyValue }); ok {
		for _, kv := range readable.Attributes() {
			if field, ok := spanFields[kv.Key]; ok && !hasField(r, field) {
				r.AddAttrs(slog.String(field, kv.Value.AsString()))
			}
		}
	}
	return h.Handler.Handle(ctx, r)
}

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return logHandler{h.Handler.WithAttrs(attrs)}
}

func (h logHandler) WithGroup(name string) slog.Handler {
	return logHandler{h.Handler.WithGroup(name)}
}

func hasField(r slog.Record, key string) bool {
	for a := range r.Attrs {
		if a.Key == key {
			return true
		}
	}
	return false
}
