package service

import (
	"log/slog"
	"net/http"

	"github.com/go-chi/chi/v5"
	"go.opentelemetry.io/otel/attribute"

	"github.com/gatekeeper/gatekeeper/internal/config"
	"github.com/gatekeeper/gatekeeper/internal/tracing"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/telemetry"
)

// observers returns the layers that trace and log each request of sh, which is nil
// for the requests that have no shard. It leaves out those that the settings do
// not ask for, since each costs every parked poll some stack.
func observers(cfg config.Config, tr *tracing.Tracing, logger *slog.Logger, sh *Shard) (chi.Middlewares, error) {
	var layers chi.Middlewares
	if tr != nil {
		address, err := middleware.ClientIdentity("", cfg.TrustedProxies)
		if err != nil {
			return nil, err
		}
		layers = append(layers, tr.Middleware(address, func(r *http.Request) []attribute.KeyValue { return spanAttributes(r, sh) }))
	}
	switch {
	case cfg.AccessLog && sh != nil:
		layers = append(layers, telemetry.AccessLog(logger, telemetry.ClientField(sh.gate)))
	case cfg.AccessLog:
		layers = append(layers, telemetry.AccessLog(logger))
	}
	return layers, nil
}

// spanAttributes repeats on the server span what the gate puts on its own, which a
// request that is refused or shares an answer does not have.
func spanAttributes(r *http.Request, sh *Shard) []attribute.KeyValue {
	attrs := make([]attribute.KeyValue, 0, 3)
	if id := middleware.RequestID(r); id != "" {
		attrs = append(attrs, attribute.String("gatekeeper.request_id", id))
	}
	if sh == nil {
		return attrs
	}
	if sh.name != "" {
		attrs = append(attrs, attribute.String("gatekeeper.upstream", sh.name))
	}
	return append(attrs, attribute.String("gatekeeper.client", sh.gate.Client(r)))
}
