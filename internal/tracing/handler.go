package tracing

import (
	"context"
	"net/http"
	"net/url"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric/noop"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"
)

// Middleware gives each request a server span in its caller's trace. client
// returns the client's address, for requests that came through a proxy.
// describe returns more attributes, and is called only for a span that is recorded.
//
// otelhttp exports the query, believes any X-Forwarded-For and records nothing
// about a handler that panics, as each cut stream's does. So it runs between
// two steps: one hides the query from it, and one puts all three right.
func (t *Tracing) Middleware(client func(*http.Request) string, describe func(*http.Request) []attribute.KeyValue) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		traced := otelhttp.NewHandler(inSpan{next, client, describe}, "",
			otelhttp.WithTracerProvider(t.Provider),
			otelhttp.WithPropagators(t.Propagator),
			otelhttp.WithMeterProvider(noop.NewMeterProvider()))
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			x := &exchange{ResponseWriter: w, request: r, shown: url.URL{Path: r.URL.Path}}
			r = r.WithContext(context.WithValue(r.Context(), exchangeKey{}, x))
			r.URL = &x.shown
			traced.ServeHTTP(x, r)
		})
	}
}

// inSpan is the handler that otelhttp calls, with its own copy of the request.
type inSpan struct {
	next     http.Handler
	client   func(*http.Request) string
	describe func(*http.Request) []attribute.KeyValue
}

func (h inSpan) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := r.Context().Value(exchangeKey{}).(*exchange)
	r.URL = x.request.URL
	span := trace.SpanFromContext(r.Context())
	if span.IsRecording() {
		span.SetAttributes(h.describe(r)...)
		if r.Header["X-Forwarded-For"] != nil {
			span.SetAttributes(semconv.ClientAddress(h.client(r)))
		}
	}

	returned := false
	defer func() { x.record(span, returned) }()
	h.next.ServeHTTP(w, r)
	returned = true
}

type exchangeKey struct{}

// An exchange is what the two steps share. As a ResponseWriter it notes the
// status, which otelhttp keeps to itself.
type exchange struct {
	http.ResponseWriter
	request *http.Request // as the client sent it
	shown   url.URL       // its URL as otelhttp sees it
	status  int
	unheard bool // the client had left when the status was set
}

func (x *exchange) WriteHeader(status int) {
	if x.status < http.StatusOK {
		x.status, x.unheard = status, x.request.Context().Err() != nil
	}
	x.ResponseWriter.WriteHeader(status)
}

func (x *exchange) Write(p []byte) (int, error) {
	if x.status < http.StatusOK {
		x.status = http.StatusOK
	}
	return x.ResponseWriter.Write(p)
}

// Unwrap lets http.ResponseController reach the connection.
func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }

// record adds what otelhttp misses or gets wrong. Clients leave polls and
// streams all day, and that is no error of the server's.
func (x *exchange) record(span trace.Span, returned bool) {
	if !returned && x.status >= http.StatusOK {
		span.SetAttributes(semconv.HTTPResponseStatusCode(x.status))
	}
	switch {
	case x.unheard, !returned && x.request.Context().Err() != nil:
		span.SetAttributes(attribute.Bool("gatekeeper.client_left", true))
		span.SetStatus(codes.Ok, "") // the one status that otelhttp cannot turn into an error
	case !returned:
		span.SetAttributes(semconv.ErrorTypeKey.String("aborted"))
		span.SetStatus(codes.Error, "response aborted")
	}
}
