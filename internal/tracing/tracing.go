// Package tracing exports the command's spans as the standard OTEL_* variables
// say, and opens each request's server span.
//
// A query string never reaches the SDK, so no exporter can leak one. Spans wait
// in a bounded queue that drops when full, so no collector can slow a request.
package tracing

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"golang.org/x/time/rate"
)

const (
	// queueSize replaces the SDK's 2,048: one change in the database ends
	// thousands of polls in the same instant.
	queueSize = 16384
	// maxValueLength bounds a path or a user agent, which the SDK would not.
	maxValueLength = 1024
	// flushTimeout is how long a collector may delay the exit.
	flushTimeout = 3 * time.Second
)

// Tracing is a running export of spans.
type Tracing struct {
	Provider   *sdktrace.TracerProvider
	Propagator propagation.TextMapPropagator
	Exporters  string // for the log, such as "grpc"

	running []sdktrace.SpanExporter
}

// Start reads the OTEL_* variables. It returns nil if they ask for no export,
// and then has started nothing. It does not wait for a collector.
func Start(ctx context.Context, logger *slog.Logger, version string) (*Tracing, error) {
	s, err := readSettings()
	if err != nil || len(s.exporters) == 0 {
		return nil, err
	}
	for _, err := range s.ignored {
		logger.Warn("check a setting", "problem", err.Error()+"; any other value is ignored")
	}
	// The SDK has only process-wide hooks for what it would print. While it starts
	// it would repeat those warnings, without the variables' names.
	otel.SetLogger(logr.FromSlogHandler(logger.Handler()))
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {}))
	defer otel.SetErrorHandler(warnSometimes(logger))

	res, err := resource.New(ctx,
		resource.WithAttributes(semconv.ServiceName("gatekeeper"), semconv.ServiceVersion(version)),
		resource.WithTelemetrySDK(), resource.WithHost(), resource.WithFromEnv())
	if err != nil {
		return nil, errors.New("OTEL_RESOURCE_ATTRIBUTES must be key=value pairs, separated by commas")
	}
	limits := sdktrace.NewSpanLimits()
	if limits.AttributeValueLengthLimit < 0 {
		limits.AttributeValueLengthLimit = maxValueLength
	}
	var batching []sdktrace.BatchSpanProcessorOption
	if os.Getenv("OTEL_BSP_MAX_QUEUE_SIZE") == "" {
		batching = append(batching, sdktrace.WithMaxQueueSize(queueSize))
	}

	t := &Tracing{
		// A panic's value could hold anything, so it goes to the log only.
		Provider: sdktrace.NewTracerProvider(
			sdktrace.WithResource(res), sdktrace.WithRawSpanLimits(limits), sdktrace.WithoutPanicRecording()),
		Propagator: s.propagator,
		Exporters:  strings.Join(s.exporters, ", "),
	}
	for _, name := range s.exporters {
		exporter, err := newExporter(ctx, name)
		if err != nil {
			_ = t.Close() // it holds no span yet
			return nil, fmt.Errorf("start the %s trace exporter: %w", name, err)
		}
		t.running = append(t.running, exporter)
		t.Provider.RegisterSpanProcessor(sdktrace.NewBatchSpanProcessor(exporter, batching...))
	}
	return t, nil
}

// Close sends the spans that are still queued, and gives up after 3 seconds.
func (t *Tracing) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	err := t.Provider.Shutdown(ctx)
	if err != nil {
		for _, exporter := range t.running {
			_ = exporter.Shutdown(ctx) // the provider has only stopped waiting for its retries
		}
	}
	return err
}

func warnSometimes(logger *slog.Logger) otel.ErrorHandlerFunc {
	sometimes := rate.Sometimes{Interval: time.Minute}
	return func(err error) {
		sometimes.Do(func() { logger.Warn("tracing failed, and spans may be lost", "error", err) })
	}
}
