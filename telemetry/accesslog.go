package telemetry

import (
	"log/slog"
	"net/http"

	"github.com/felixge/httpsnoop"

	"github.com/gatekeeper/gatekeeper/middleware"
)

// AccessLog returns a middleware that writes one record for each request, when
// it ends. The record has the path and the request ID, and never the query or a credential. Each of
// fields adds to it.
func AccessLog(l *slog.Logger, fields ...func(*http.Request) slog.Attr) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var (
				response httpsnoop.Metrics
				returned bool
			)
			defer func() {
				attrs := []slog.Attr{
					slog.String("method", r.Method),
					slog.String("path", r.URL.EscapedPath()),
					slog.Int("status", finalStatus(r, response, returned)),
					slog.Int64("bytes", response.Written),
					slog.Float64("duration_ms", response.Duration.Seconds()*1000),
					slog.String("remote_addr", r.RemoteAddr),
					slog.Bool("aborted", !returned),
				}
				if id := middleware.RequestID(r); id != "" {
					attrs = append(attrs, slog.String("request_id", id))
				}
				for _, field := range fields {
					attrs = append(attrs, field(r))
				}
				l.LogAttrs(r.Context(), slog.LevelInfo, "request", attrs...)
			}()
			response.CaptureMetrics(w, func(w http.ResponseWriter) { next.ServeHTTP(w, r) })
			returned = true
		})
	}
}

// ClientField is a field for [AccessLog] that names the client as g does.
func ClientField(g *middleware.Gate) func(*http.Request) slog.Attr {
	return func(r *http.Request) slog.Attr { return slog.String("client", g.Client(r)) }
}

// finalStatus returns the status that the client got, or 0 if it got none.
func finalStatus(r *http.Request, response httpsnoop.Metrics, returned bool) int {
	switch {
	case response.Code == http.StatusServiceUnavailable && r.Context().Err() != nil:
		return 0 // what the gate writes to a client that has left
	case response.Code != 0:
		return response.Code
	case response.Written > 0:
		return http.StatusOK
	case returned && r.Header.Get("Upgrade") != "":
		return http.StatusSwitchingProtocols // written to the hijacked connection
	case !returned || r.Context().Err() != nil:
		return 0
	default:
		return http.StatusOK
	}
}
