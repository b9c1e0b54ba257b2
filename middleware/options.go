package middleware

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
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
	// Name tells this gate from the others of a process, in its status and spans.
	Name string

	// Health is the handler that health is asked of. Default: the next handler, if
	// that is a proxy of package proxy, or if it is the gate's only one and no router
	// has chosen it. With none, the gate knows of an outage only from [Report].
	Health http.Handler
	// HealthPath is where health is asked, with a GET, or "off" for nowhere.
	// Default: the protocol's own health request.
	HealthPath string

	// ResponseTimeout is how long a creation may go without headers, once its
	// request's body has been read. Default 120s.
	ResponseTimeout time.Duration
	// StallTimeout is how long a client may accept nothing before it is cut.
	// Default 30s.
	StallTimeout time.Duration

	// Client names the client behind a request, for fair waiting and for Policy.
	// Name the user rather than the device. For a read that need not wait, it is
	// called only if somebody asks who that is. Default: the peer's address; see
	// [ClientIdentity].
	Client func(r *http.Request) string
	// Priority gives the priority of a request that has to wait. If it returns
	// false, the table's counts. Default none; see [PriorityHeader].
	Priority func(r *http.Request) (admission.Priority, bool)
	// Tables gives tables a priority or a limit of their own. Default none.
	Tables admission.Tables
	// Policy may turn a creation away before it costs anything. Default none.
	Policy Policy

	// DryRun classifies and counts, but never waits, probes or refuses.
	DryRun bool
	// TracerProvider makes the gate's spans. Default: that of the request's
	// span, if it has one that is recording.
	TracerProvider trace.TracerProvider
	// Logger is told of a handler's panic on a request that the gate has sent from
	// a goroutine of its own, at most once in 10s. Default [slog.Default].
	Logger *slog.Logger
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
	o.Logger = cmp.Or(o.Logger, slog.Default())
	o.Limits = o.Limits.WithDefaults()
	o.ResponseTimeout = cmp.Or(o.ResponseTimeout, 120*time.Second)
	o.StallTimeout = cmp.Or(o.StallTimeout, 30*time.Second)

	var err error
	o.Tables, err = spellTables(o.Tables)
	errs := []error{o.Limits.Validate(), err}
	switch o.HealthPath = strings.TrimSpace(o.HealthPath); {
	case strings.EqualFold(o.HealthPath, healthOff):
		o.HealthPath = healthOff
	case o.HealthPath != "" && o.HealthPath[0] != '/':
		errs = append(errs, errors.New(`option HealthPath must start with a slash, or be "off"`))
	}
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

// spellTables returns a copy of t with the names that requests will have.
func spellTables(t admission.Tables) (spelled admission.Tables, err error) {
	var errLimits error
	spelled.Priorities, err = spellKeys(t.Priorities)
	spelled.Limits, errLimits = spellKeys(t.Limits)
	return spelled, errors.Join(t.Validate(), err, errLimits)
}

func spellKeys[V admission.Priority | int](typed map[string]V) (map[string]V, error) {
	if len(typed) == 0 {
		return nil, nil
	}
	spelled := make(map[string]V, len(typed))
	for name, value := range typed {
		name = shown(protocol.TableName(name))
		if other, ok := spelled[name]; ok && other != value {
			return nil, fmt.Errorf("table %s is listed twice, under two spellings", name)
		}
		spelled[name] = value
	}
	return spelled, nil
}

// headerName returns the canonical form of a header's name as somebody typed it.
func headerName(typed string) (string, error) {
	name := strings.TrimSpace(typed)
	if !httpguts.ValidHeaderFieldName(name) {
		return "", fmt.Errorf("%q is not a header name", typed)
	}
	return http.CanonicalHeaderKey(name), nil
}
