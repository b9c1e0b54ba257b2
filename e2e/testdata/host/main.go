// Host is somebody else's program that uses the middleware. While one creation
// holds its only initial permit, it asks for another, and for a document that
// exists.
package main

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware"
)

func main() {
	limits := admission.DefaultLimits()
	limits.Initial, limits.InitialMin, limits.MaxWait = 1, 1, 0
	gate, err := middleware.New(middleware.Options{
		Limits: limits,
		Exists: func(r *http.Request) (bool, error) { return r.PathValue("id") == "old", nil },
	})
	if err != nil {
		log.Fatal(err)
	}

	mux := http.NewServeMux()
	mux.Handle("GET /docs/{id}", gate.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.NewResponseController(w).Flush()
		if r.PathValue("id") != "old" {
			<-r.Context().Done()
		}
	})))
	server := httptest.NewServer(mux)
	for _, id := range []string{"new-1", "new-2", "old"} {
		resp, err := http.Get(server.URL + "/docs/" + id)
		if err != nil {
			log.Fatal(err)
		}
		defer resp.Body.Close()
		fmt.Println(id, resp.StatusCode)
	}
}
