package middleware

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
)

const tracerName = "github.com/gatekeeper/gatekeeper/middleware"

// minTracedWait keeps waits that were none out of traces.
const minTracedWait = time.Millisecond

// tracerFor returns the tracer for a request, or nil if it is not traced.
func (g *Gate) tracerFor(ctx context.Context) trace.Tracer {
	if g.tracer != nil {
		return g.tracer
	}
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		return span.TracerProvider().Tracer(tracerName)
	}
	return nil
}

func (x *exchange) tracePermit(ctx context.Context) context.Context {
	if tracer := x.gate.tracerFor(ctx); tracer != nil {
		ctx, x.span = tracer.Start(ctx, "gatekeeper.permit", trace.WithAttributes(
			attribute.String("gatekeeper.class", x.info.Class.String()),
			attribute.Int64("gatekeeper.wait_ms", x.info.Waited.Milliseconds()),
			attribute.String("gatekeeper.shape", x.info.Name),
			attribute.String("gatekeeper.key", x.info.Key.String()),
		))
	}
	return ctx
}

func (x *exchange) traceRelease(r *Release) {
	if x.span == nil {
		return
	}
	x.span.SetAttributes(
		attribute.Int64("gatekeeper.bytes_sent", r.Bytes),
		attribute.String("gatekeeper.release_reason", r.Reason.String()),
	)
	if r.Cut != "" {
		x.span.SetAttributes(attribute.String("gatekeeper.cut", string(r.Cut)))
	}
	if r.Reason == Failed || r.Reason == Panicked {
		x.span.SetStatus(codes.Error, r.Reason.String())
	}
	x.span.End()
}

func (x *exchange) traceProbe(ctx context.Context) (_ context.Context, end func(status int)) {
	tracer := x.gate.tracerFor(ctx)
	if tracer == nil {
		return ctx, func(int) {}
	}
	ctx, span := tracer.Start(ctx, "gatekeeper.probe")
	return ctx, func(status int) {
		if x.fault != 0 || status == 0 {
			span.SetStatus(codes.Error, "no answer")
		} else {
			span.SetAttributes(attribute.Int("http.response.status_code", status))
		}
		span.End()
	}
}

// traceWait records a wait that has just ended. Its span is made afterwards, so
// that a request which turns out not to wait has none.
func (v *visit) traceWait(start time.Time) {
	if tracer := v.gate.tracerFor(v.r.Context()); tracer != nil && time.Since(start) >= minTracedWait {
		_, span := tracer.Start(v.r.Context(), "gatekeeper.wait", trace.WithTimestamp(start),
			trace.WithAttributes(attribute.String("gatekeeper.class", v.class.String())))
		span.End()
	}
}

// traceRefusal marks the request's own span.
func (v *visit) traceRefusal(f Refusal) {
	span := trace.SpanFromContext(v.r.Context())
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(
		attribute.String("gatekeeper.class", f.Class.String()),
		attribute.String("gatekeeper.refused", f.Reason.String()),
		attribute.Int64("gatekeeper.wait_ms", f.Waited.Milliseconds()),
	)
	if f.DryRun {
		span.SetAttributes(attribute.Bool("gatekeeper.dry_run", true))
	} else {
		span.SetStatus(codes.Error, "refused: "+f.Reason.String())
	}
}
