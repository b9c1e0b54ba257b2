package main

import (
	"log/slog"
	"os"

	"github.com/gatekeeper/gatekeeper/internal/config"
	"github.com/gatekeeper/gatekeeper/telemetry"
)

// loadConfig reads the environment, then overrides ("GATEKEEPER_NAME=value"),
// and returns the logger that the settings ask for. It logs the warnings with an
// error too, since a misspelt name is often that error's cause.
func loadConfig(overrides ...string) (config.Config, *slog.Logger, error) {
	cfg, warnings, err := config.Load(append(os.Environ(), overrides...))
	opts := &slog.HandlerOptions{Level: cfg.LogLevel}
	var handler slog.Handler = slog.NewTextHandler(os.Stderr, opts)
	if cfg.LogFormat == "json" {
		handler = slog.NewJSONHandler(os.Stderr, opts)
	}
	logger := slog.New(telemetry.NewLogHandler(handler))
	for _, warning := range warnings {
		logger.Warn("check a setting", "problem", warning)
	}
	return cfg, logger, err
}
