package edge

import (
	"fmt"
	"net/http"

	"github.com/gatekeeper/gatekeeper/internal/reply"
)

func refuseConnection(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Connection", "close") // HTTP/2 turns it into GOAWAY
	reply.Error(w, r, reply.Answer{Status: http.StatusServiceUnavailable, Code: "too_many_connections", Message: "too many connections are open"})
}

func refuseBody(w http.ResponseWriter, r *http.Request, limit int64) {
	reply.Error(w, r, reply.Answer{
		Status: http.StatusRequestEntityTooLarge, Code: "body_too_large",
		Message: fmt.Sprintf("a request's body may have at most %d bytes", limit),
	})
}

func refuseHeaders(w http.ResponseWriter, r *http.Request, limit int) {
	dropHeaders(r) // first, since an answer repeats the Origin, which may be the large one
	reply.Error(w, r, reply.Answer{
		Status: http.StatusRequestHeaderFieldsTooLarge, Code: "headers_too_large",
		Message: fmt.Sprintf("a request's URL and headers may have at most %d bytes", limit),
	})
}
