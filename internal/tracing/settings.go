package tracing

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/contrib/propagators/autoprop"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// The exporters. Those for OTLP go by the name of their protocol.
const (
	console      = "console"
	otlpProtobuf = "http/protobuf"
	otlpJSON     = "http/json"
	otlpGRPC     = "grpc"
)

// settings holds the OTEL_* variables that the SDK leaves to the program. It
// reads the others (headers, certificates, sampler, batching) itself.
type settings struct {
	exporters  []string
	propagator propagation.TextMapPropagator

	// ignored holds the mistakes that leave an export possible. OpenTelemetry's
	// specification has them logged, and the defaults used: a platform often sets
	// these variables for all its services, in whatever language.
	ignored []error
}

func readSettings() (settings, error) {
	if slices.Contains(words("OTEL_SDK_DISABLED"), "true") {
		return settings{}, nil
	}
	names := words("OTEL_TRACES_EXPORTER")
	if names == nil && words(otlpVariable("ENDPOINT")) != nil {
		names = []string{"otlp"}
	}
	var s settings
	var errs []error
	for _, name := range names {
		switch name {
		case "none":
		case console:
			s.exporters = append(s.exporters, console)
		case "otlp":
			protocol, err := readProtocol()
			errs = append(errs, err, checkEndpoint())
			s.exporters = append(s.exporters, protocol)
		default:
			errs = append(errs, errors.New("OTEL_TRACES_EXPORTER must be otlp, console or none"))
		}
	}
	if s.exporters != nil {
		var err error
		s.propagator, err = readPropagator()
		s.ignored = slices.DeleteFunc([]error{err, checkSampler()}, func(err error) bool { return err == nil })
	}
	return s, errors.Join(errs...)
}

func readProtocol() (string, error) {
	variable := otlpVariable("PROTOCOL")
	switch protocol := strings.Join(words(variable), ","); protocol {
	case "":
		return otlpProtobuf, nil
	case otlpProtobuf, otlpJSON, otlpGRPC:
		return protocol, nil
	}
	return "", fmt.Errorf("%s must be %s, %s or %s", variable, otlpProtobuf, otlpJSON, otlpGRPC)
}

// checkEndpoint catches what the exporters would take for localhost, or for a
// URL with no host.
func checkEndpoint() error {
	variable := otlpVariable("ENDPOINT")
	endpoint := strings.TrimSpace(os.Getenv(variable))
	u, err := url.Parse(endpoint)
	if endpoint == "" || err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && u.User == nil {
		return nil
	}
	return fmt.Errorf("%s must be an http:// or https:// URL such as http://collector:4318, with no quotes, user or password", variable)
}

// checkSampler names what the SDK will ignore, which then traces everything.
func checkSampler() error {
	sampler := strings.ToLower(strings.TrimSpace(os.Getenv("OTEL_TRACES_SAMPLER")))
	switch strings.TrimPrefix(sampler, "parentbased_") {
	case "", "always_on", "always_off":
		return nil
	case "traceidratio":
		arg := strings.TrimSpace(os.Getenv("OTEL_TRACES_SAMPLER_ARG"))
		if ratio, err := strconv.ParseFloat(arg, 64); arg == "" || err == nil && ratio >= 0 && ratio <= 1 {
			return nil
		}
		return errors.New("OTEL_TRACES_SAMPLER_ARG must be a fraction from 0 to 1, such as 0.01")
	}
	return errors.New("OTEL_TRACES_SAMPLER must be always_on, always_off or traceidratio, each with or without parentbased_ before it")
}

// readPropagator leaves out the names that it does not know. It leaves baggage
// out of the default: the gate reads none, and the proxy passes the header on
// like any other.
func readPropagator() (propagation.TextMapPropagator, error) {
	var unknown error
	names := slices.DeleteFunc(words("OTEL_PROPAGATORS"), func(name string) bool {
		_, err := autoprop.TextMapPropagator(name)
		if err != nil {
			unknown = errors.New("OTEL_PROPAGATORS must list tracecontext, baggage, b3, b3multi, jaeger, xray, ottrace or none")
		}
		return err != nil
	})
	if len(names) == 0 {
		return propagation.TraceContext{}, unknown
	}
	propagator, _ := autoprop.TextMapPropagator(names...) // it knows each of them
	return propagator, unknown
}

func newExporter(ctx context.Context, name string) (sdktrace.SpanExporter, error) {
	switch name {
	case console:
		return stdouttrace.New(stdouttrace.WithWriter(os.Stdout))
	case otlpGRPC:
		return otlptracegrpc.New(ctx)
	case otlpJSON:
		return otlptracehttp.New(ctx, otlptracehttp.WithEncoding(otlptracehttp.EncodingJSON))
	}
	return otlptracehttp.New(ctx)
}

// otlpVariable returns the variable that decides an OTLP option: the one for
// traces if it is set, else the one for all signals.
func otlpVariable(option string) string {
	if variable := "OTEL_EXPORTER_OTLP_TRACES_" + option; words(variable) != nil {
		return variable
	}
	return "OTEL_EXPORTER_OTLP_" + option
}

// words returns the lower-case items of a list, or nil if there are none.
func words(variable string) []string {
	items := strings.FieldsFunc(strings.ToLower(os.Getenv(variable)), func(r rune) bool {
		return strings.ContainsRune(", \t\r\n\"'", r)
	})
	return slices.Compact(slices.Sorted(slices.Values(items)))
}
