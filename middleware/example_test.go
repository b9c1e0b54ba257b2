package middleware_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/go-chi/chi/v5"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware"
)

func Example() {
	loaded := map[string]bool{"readme": true}

	gate, err := middleware.New(middleware.Options{
		Limits: admission.DefaultLimits(),
		Exists: func(r *http.Request) (bool, error) { return loaded[chi.URLParam(r, "id")], nil },
	})
	if err != nil {
		log.Fatal(err)
	}
	router := chi.NewRouter()
	router.With(gate.Handler).Get("/docs/{id}", func(_ http.ResponseWriter, r *http.Request) {
		permit, _ := middleware.PermitFrom(r.Context())
		fmt.Println(permit.Name, "is served as", permit.Class)
	})

	for _, path := range []string{"/docs/readme", "/docs/new"} {
		router.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil))
	}
	// Output:
	// /docs/readme is served as existing
	// /docs/new is served as initial
}
