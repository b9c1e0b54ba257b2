package telemetry

import (
	"context"
	"log/slog"

	"go.opentelemetry.io/otel/trace"

	"github.com/gatekeeper/gatekeeper/middleware"
)

// NewLogHandler wraps next so that a record tells where it was written, as far
// as its context does. Inside a span it gets trace_id and span_id. Under a
// permit, traced or not, it gets class, shape and key. Fields that the record
// has already are left alone.
func NewLogHandler(next slog.Handler) slog.Handler { return logHandler{next} }

type logHandler struct{ slog.Handler }

func (h logHandler) Handle(ctx context.Context, r slog.Record) error {
	var inherited []slog.Attr
	if span := trace.SpanContextFromContext(ctx); span.IsValid() {
		inherited = append(inherited, slog.String("trace_id", span.TraceID().String()), slog.String("span_id", span.SpanID().String()))
	}
	if permit, ok := middleware.PermitFrom(ctx); ok {
		inherited = append(inherited, permitFields(permit)...)
	}
	r = r.Clone()
	for _, a := range inherited {
		if !hasField(r, a.Key) {
			r.AddAttrs(a)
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

// permitFields names a permit as its span does.
func permitFields(p middleware.Permit) []slog.Attr {
	return []slog.Attr{slog.String("class", p.Class.String()), slog.String("shape", p.Name), slog.String("key", p.Key.String())}
}
