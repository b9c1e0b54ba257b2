package admin

import (
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"

	"github.com/go-chi/chi/v5"

	"github.com/gatekeeper/gatekeeper/internal/cutover"
)

// mountSwitch adds the routes that show, begin and abort a switch. A switch's
// target is sent the clients' credentials, so r must have the full guard.
func mountSwitch(r chi.Router, sw *cutover.Controller, logChange func(*http.Request, string, ...slog.Attr)) {
	r.Get("/switch", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, sw.Status())
	})
	r.Post("/switch", func(w http.ResponseWriter, r *http.Request) {
		var req cutover.Request
		body := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBodyBytes))
		body.DisallowUnknownFields()
		if body.Decode(&req) != nil || req.To == "" {
			writeBadRequest(w, errors.New(`the body must be {"to": "URL"}, and may have "force": true`))
			return
		}
		if err := sw.Begin(r.Context(), req); err != nil {
			writeSwitchProblem(w, err)
			return
		}
		status := sw.Status()
		logChange(r, "switch", slog.String("to", status.To), slog.Bool("force", req.Force))
		writeJSON(w, http.StatusAccepted, status)
	})
	r.Delete("/switch", func(w http.ResponseWriter, r *http.Request) {
		if err := sw.Abort(r.Context()); err != nil {
			writeSwitchProblem(w, err)
			return
		}
		logChange(r, "abort_switch")
		writeJSON(w, http.StatusOK, sw.Status())
	})
}

func writeSwitchProblem(w http.ResponseWriter, err error) {
	switch {
	case errors.Is(err, cutover.ErrInvalid):
		writeBadRequest(w, err)
	case errors.Is(err, cutover.ErrConflict):
		writeProblem(w, http.StatusConflict, "switch_conflict", err.Error())
	default:
		writeProblem(w, http.StatusServiceUnavailable, "store_unavailable", err.Error())
	}
}
