// Command authproxy is the API that most Electric deployments have in front: it
// decides which rows a user may sync. It mounts the collapser, the gate and the
// proxy on a plain ServeMux, behind that decision.
//
//	go run ./examples/authproxy -electric http://127.0.0.1:3000
//	curl -H 'X-User: ann' 'localhost:8090/todos?offset=-1'
package main

import (
	"flag"
	"log"
	"net/http"
	"net/url"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/gatekeeper/gatekeeper/collapse"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/proxy"
	"github.com/gatekeeper/gatekeeper/telemetry"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8090", "where to listen")
	electric := flag.String("electric", "http://127.0.0.1:3000", "Electric's URL")
	flag.Parse()
	upstream, err := url.Parse(*electric)
	if err != nil {
		log.Fatal("-electric is not a URL")
	}
	forward, err := proxy.New(proxy.Options{Upstream: upstream})
	if err != nil {
		log.Fatal(err)
	}
	mux, err := routes(forward)
	if err != nil {
		log.Fatal(err)
	}
	server := &http.Server{Addr: *addr, Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}

func routes(forward http.Handler) (*http.ServeMux, error) {
	gate, err := middleware.New(middleware.Options{Client: userOf})
	if err != nil {
		return nil, err
	}
	collapser, err := collapse.New(collapse.Options{})
	if err != nil {
		return nil, err
	}
	registry := prometheus.NewRegistry()
	if err := telemetry.Instrument(gate, registry); err != nil {
		return nil, err
	}

	mux := http.NewServeMux()
	mux.Handle("GET /todos", ownTodos(collapser.Handler(gate.Handler(forward))))
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	return mux, nil
}

// userOf stands for your authentication. Do not believe a header in production.
func userOf(r *http.Request) string { return r.Header.Get("X-User") }

// ownTodos sets the shape, and leaves the client only its position in the log. It
// comes before the gate, so the gate sees the shape that Electric will.
func ownTodos(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user := userOf(r)
		if user == "" {
			http.Error(w, "who are you?", http.StatusUnauthorized)
			return
		}
		asked := r.URL.Query()
		query := url.Values{"table": {"todos"}, "where": {"owner = $1"}, "params[1]": {user}}
		for _, name := range []string{"offset", "handle", "live", "live_sse", "cursor", "expired_handle", "cache-buster"} {
			if asked.Has(name) {
				query.Set(name, asked.Get(name))
			}
		}
		r = r.Clone(r.Context())
		r.URL = &url.URL{Path: "/v1/shape", RawQuery: query.Encode()}
		next.ServeHTTP(private{w}, r)
	})
}

// private keeps one user's rows out of shared caches. Electric marks them public,
// since its own URL names the user; this program's does not.
type private struct{ http.ResponseWriter }

func (w private) WriteHeader(status int) {
	w.Header().Set("Cache-Control", "private, no-store")
	w.ResponseWriter.WriteHeader(status)
}

func (w private) Unwrap() http.ResponseWriter { return w.ResponseWriter }
