package telemetry_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/telemetry"
)

func Example() {
	gate, err := middleware.New(middleware.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = gate.Drain(context.Background()) }()

	registry := prometheus.NewRegistry()
	if err := telemetry.Instrument(gate, registry); err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("/v1/shape", gate.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "[]")
	})))

	get := func(target string) string {
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
		return w.Body.String()
	}
	for range 3 { // the first creates the shape
		get("/v1/shape?table=todos&offset=-1")
	}
	for line := range strings.Lines(get("/metrics")) {
		if strings.HasPrefix(line, "gatekeeper_admitted_total") {
			fmt.Print(line)
		}
	}
	// Output:
	// gatekeeper_admitted_total{class="existing"} 2
	// gatekeeper_admitted_total{class="initial"} 1
	// gatekeeper_admitted_total{class="subset"} 0
}
