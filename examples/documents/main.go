// Command documents serves documents that are slow to load and quick to read.
// The gate asks the program itself which are loaded.
//
//	go run ./examples/documents
//	curl localhost:8090/docs/plan
package main

import (
	"flag"
	"fmt"
	"log"
	"net/http"
	"sync"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8090", "where to listen")
	flag.Parse()
	router, err := routes(new(library))
	if err != nil {
		log.Fatal(err)
	}
	server := &http.Server{Addr: *addr, Handler: router, ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}

func routes(docs *library) (http.Handler, error) {
	gate, err := middleware.New(middleware.Options{
		Limits: admission.DefaultLimits(),
		Exists: func(r *http.Request) (bool, error) { return docs.Has(chi.URLParam(r, "id")), nil },
	})
	if err != nil {
		return nil, err
	}
	router := chi.NewRouter()
	router.With(gate.Handler).Get("/docs/{id}", docs.Serve)
	return router, nil
}

// A library keeps the documents that it has loaded.
type library struct {
	loaded sync.Map
}

func (l *library) Has(id string) bool {
	_, ok := l.loaded.Load(id)
	return ok
}

func (l *library) Serve(w http.ResponseWriter, r *http.Request) {
	id := chi.URLParam(r, "id")
	if !l.Has(id) {
		select {
		case <-time.After(time.Second): // stands for the database
			l.loaded.Store(id, true)
		case <-r.Context().Done():
			return
		}
	}
	permit, _ := middleware.PermitFrom(r.Context())
	fmt.Fprintf(w, "document %q, served as %s\n", id, permit.Class)
}
