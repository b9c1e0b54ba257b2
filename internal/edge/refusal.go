package edge

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
)

func refuseConnection(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Connection", "close") // HTTP/2 turns it into GOAWAY
	w.Header().Set("Retry-After", strconv.Itoa(1+rand.IntN(5)))
	w.Header().Set("Access-Control-Expose-Headers", "Retry-After")
	refuse(w, r, http.StatusServiceUnavailable, "too_many_connections", "gatekeeper has too many open connections")
}

func refuseBody(w http.ResponseWriter, r *http.Request, limit int64) {
	refuse(w, r, http.StatusRequestEntityTooLarge, "body_too_large",
		fmt.Sprintf("gatekeeper accepts request bodies of at most %d bytes", limit))
}

// refuse answers in a form that a page of any origin can read.
func refuse(w http.ResponseWriter, r *http.Request, status int, code, message string) {
	h := w.Header()
	h.Set("Content-Type", "application/json")
	h.Set("Cache-Control", "no-store")
	h.Set("Access-Control-Allow-Origin", cmp.Or(r.Header.Get("Origin"), "*"))
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{"code": code, "message": message}) // the client may be gone
}
