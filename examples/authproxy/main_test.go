package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestEachUserHasAShapeOfTheirOwn(t *testing.T) {
	mux, err := routes(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "public")
		w.Header().Set("Asked", r.URL.RequestURI())
	}))
	if err != nil {
		t.Fatal(err)
	}
	get := func(target, user string) *httptest.ResponseRecorder {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, target, nil)
		r.Header.Set("X-User", user)
		mux.ServeHTTP(w, r)
		return w
	}

	for _, user := range []string{"a", "b", "a"} {
		h := get("/todos?offset=-1&table=secrets", user).Header()
		want := "/v1/shape?offset=-1&params%5B1%5D=" + user + "&table=todos&where=owner+%3D+%241"
		if h.Get("Asked") != want || h.Get("Cache-Control") != "private, no-store" {
			t.Errorf("headers = %v, want a private answer to %s", h, want)
		}
	}
	metrics := get("/metrics", "").Body.String()
	for _, want := range []string{`gatekeeper_admitted_total{class="initial"} 2`, `gatekeeper_admitted_total{class="existing"} 1`} {
		if !strings.Contains(metrics, want) {
			t.Errorf("the metrics lack %s", want)
		}
	}
}
