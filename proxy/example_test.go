package proxy_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"

	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/proxy"
)

func Example() {
	electric := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/shape" {
			fmt.Println("the upstream is asked for offset", r.FormValue("offset"))
		}
	}))
	defer electric.Close()

	upstream, err := url.Parse(electric.URL)
	if err != nil {
		log.Fatal(err)
	}
	forward, err := proxy.New(proxy.Options{Upstream: upstream})
	if err != nil {
		log.Fatal(err)
	}
	defer forward.Close()
	gate, err := middleware.New(middleware.Options{})
	if err != nil {
		log.Fatal(err)
	}

	// The gate has not seen this shape, so it sends a probe first.
	r := httptest.NewRequest(http.MethodGet, "/v1/shape?table=todos&offset=0_0&handle=1-2", nil)
	gate.Handler(forward).ServeHTTP(httptest.NewRecorder(), r)
	// Output:
	// the upstream is asked for offset now
	// the upstream is asked for offset 0_0
}
