package admin

import (
	"context"
	"net/http"
	"time"
)

const warmTimeout = 4 * time.Second

// getWarm is a route of its own because it reads a database, and the status
// must answer at once, most of all when a database does not.
func (s *shard) getWarm(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), warmTimeout)
	defer cancel()
	status, err := s.Warm(ctx)
	if err != nil {
		// A driver's error may quote the database's URL.
		writeProblem(w, http.StatusServiceUnavailable, "store_unavailable", "the state store does not answer")
		return
	}
	writeJSON(w, http.StatusOK, status)
}
