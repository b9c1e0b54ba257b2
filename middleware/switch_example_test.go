package middleware_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

func ExampleGate_Switch() {
	instance := func(name string) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, name) })
	}
	gate, err := middleware.New(middleware.Options{Protocol: protocol.Generic()})
	if err != nil {
		panic(err)
	}
	defer gate.Drain(context.Background()) //nolint:errcheck // Nothing is left to cut.
	handler := gate.Handler(instance("blue"))

	if err := gate.Switch(context.Background(), middleware.SwitchOptions{To: instance("green")}); err != nil {
		panic(err)
	}
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	fmt.Println(w.Body, gate.SwitchStatus().Phase)
	// Output: green done
}
