package middleware

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"
	"golang.org/x/net/http/httpguts"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// Options configures a [Gate]. The zero value gates Electric with its defaults.
type Options struct {
	// Protocol is the API behind the gate. Default [protocol.Electric], or
	// [protocol.Generic] if Exists is set.
	Protocol protocol.Protocol
	// Limits sizes the buckets. Zero fields take their defaults, as
	// [admission.Limits.WithDefaults] describes.
	Limits admission.Limits
	// Exists is the host's own lookup. It replaces the cache, the probe and the
	// health check. An error counts as absent. Concurrent requests with one key
	// share a call, and at most 256 calls run at once. It should return when
	// the request's context ends.
	Exists func(r *http.Request) (bool, error)
	// KeyHeaders names the headers that help decide which resource is meant.
	// "Host" is one. Default none.
	KeyHeaders []string

	// ResponseTimeout is how long an initial request may go without headers,
	// and how long it may keep its permit while others wait for one. Default 120s.
	ResponseTimeout time.Duration
	// StallTimeout is how long a client may accept nothing before it is cut.
	// Default 30s.
	StallTimeout time.Duration

	// Client names the client behind a request, for fair waiting and for Policy.
	// Name the user rather than the device. It is not called for a read that
	// need not wait. Default: the peer's address; see [ClientIdentity].
	Client func(r *http.Request) string
	// Policy may turn a creation away before it costs anything. Default none.
	Policy Policy

	// DryRun classifies and counts, but never waits, probes or refuses.
	DryRun bool
	// TracerProvider makes the gate's spans. Default: that of the request's
	// span, if it has one that is recording.
	TracerProvider trace.TracerProvider
}

// complete returns o with its defaults filled in, or says what is wrong with it.
func (o Options) complete() (Options, error) {
	switch {
	case o.Protocol != nil:
	case o.Exists != nil:
		o.Protocol = protocol.Generic()
	default:
		o.Protocol = protocol.Electric()
	}
	if o.Client == nil {
		o.Client = identity{}.of
	}
	o.Limits = o.Limits.WithDefaults()
	o.ResponseTimeout = cmp.Or(o.ResponseTimeout, 120*time.Second)
	o.StallTimeout = cmp.Or(o.StallTimeout, 30*time.Second)

	errs := []error{o.Limits.Validate()}
	if o.ResponseTimeout < 0 {
		errs = append(errs, fmt.Errorf("option ResponseTimeout is %v: must be above 0s", o.ResponseTimeout))
	}
	if o.StallTimeout < 0 {
		errs = append(errs, fmt.Errorf("option StallTimeout is %v: must be above 0s", o.StallTimeout))
	}
	typed := o.KeyHeaders
	o.KeyHeaders = nil
	for _, name := range typed {
		name, err := headerName(name)
		if err != nil {
			errs = append(errs, fmt.Errorf("option KeyHeaders: %w", err))
		}
		o.KeyHeaders = append(o.KeyHeaders, name)
	}
	return o, errors.Join(errs...)
}

// headerName returns the canonical form of a header's name as somebody typed it.
func headerName(typed string) (string, error) {
	name := strings.TrimSpace(typed)
	if !httpguts.ValidHeaderFieldName(name) {
		return "", fmt.Errorf("%q is not a header name", typed)
	}
	return http.CanonicalHeaderKey(name), nil
}
