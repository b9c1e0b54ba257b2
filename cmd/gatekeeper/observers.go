package main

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

// observers returns the layers that trace and log each request of a shard. It
// leaves out those that the settings do not ask for, since each costs every
// parked poll some stack.
func observers(cfg config.Config, tr *tracing.Tracing, logger *slog.Logger, shard string) (chi.Middlewares, error) {
	var layers chi.Middlewares
	if tr != nil {
		address, err := middleware.ClientIdentity("", cfg.TrustedProxies)
		if err != nil {
			return nil, err
		}
		layers = append(layers, tr.Middleware(address, func(*http.Request) (attrs []attribute.KeyValue) {
			if shard != "" {
				attrs = append(attrs, attribute.String("gatekeeper.upstream", shard))
			}
			return attrs
		}))
	}
	if cfg.AccessLog {
		layers = append(layers, telemetry.AccessLog(logger))
	}
	return layers, nil
}
