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

// tracePermit returns the context of a permit's span, and the span unless the
// request is not traced.
func (r *request) tracePermit(p *Permit) (context.Context, trace.Span) {
	g, ctx := r.gate, r.in.Context()
	tracer := g.tracerFor(ctx)
	if tracer == nil {
		return ctx, nil
	}
	attrs := []attribute.KeyValue{
		attribute.String("gatekeeper.class", p.Class.String()),
		attribute.Int64("gatekeeper.wait_ms", p.Waited.Milliseconds()),
		attribute.String("gatekeeper.shape", p.Name),
		attribute.String("gatekeeper.key", p.Key.String()),
		attribute.String("gatekeeper.client", g.Client(r.in)),
	}
	if id := RequestID(r.in); id != "" {
		attrs = append(attrs, attribute.String("gatekeeper.request_id", id))
	}
	if g.opts.Name != "" {
		attrs = append(attrs, attribute.String("gatekeeper.upstream", g.opts.Name))
	}
	return tracer.Start(ctx, "gatekeeper.permit", trace.WithAttributes(attrs...))
}

func traceRelease(span trace.Span, r *Release) {
	if span == nil {
		return
	}
	span.SetAttributes(
		attribute.Int64("gatekeeper.bytes_sent", r.Bytes),
		attribute.String("gatekeeper.release_reason", r.Reason.String()),
	)
	if r.Cut != "" {
		span.SetAttributes(attribute.String("gatekeeper.cut", string(r.Cut)))
	}
	if r.Reason == Failed || r.Reason == Panicked {
		span.SetStatus(codes.Error, r.Reason.String())
	}
	span.End()
}

func (g *Gate) traceProbe(ctx context.Context) (_ context.Context, end func(*outcome)) {
	tracer := g.tracerFor(ctx)
	if tracer == nil {
		return ctx, func(*outcome) {}
	}
	ctx, span := tracer.Start(ctx, "gatekeeper.probe")
	return ctx, func(o *outcome) {
		if o.fault != 0 || o.answer.Status == 0 {
			span.SetStatus(codes.Error, "no answer")
		} else {
			span.SetAttributes(attribute.Int("http.response.status_code", o.answer.Status))
		}
		span.End()
	}
}

// traceWait records a wait that has just ended. Its span is made afterwards, so
// that a request which turns out not to wait has none.
func (r *request) traceWait(start time.Time) {
	if tracer := r.gate.tracerFor(r.in.Context()); tracer != nil && time.Since(start) >= minTracedWait {
		_, span := tracer.Start(r.in.Context(), "gatekeeper.wait", trace.WithTimestamp(start),
			trace.WithAttributes(attribute.String("gatekeeper.class", r.class.String())))
		span.End()
	}
}

// traceRefusal marks the request's own span.
func (r *request) traceRefusal(f Refusal) {
	span := trace.SpanFromContext(r.in.Context())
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
