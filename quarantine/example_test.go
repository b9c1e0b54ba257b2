package quarantine_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/quarantine"
)

func Example() {
	policy, err := quarantine.New(quarantine.Options{Limits: quarantine.Limits{Burst: 2}})
	if err != nil {
		log.Fatal(err)
	}
	gate, err := middleware.New(middleware.Options{Policy: policy})
	if err != nil {
		log.Fatal(err)
	}
	handler := gate.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "the snapshot failed", http.StatusInternalServerError)
	}))

	for range 3 {
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/v1/shape?table=todos&offset=-1", nil))
		fmt.Println(answer.Code)
	}
	for _, entry := range policy.List() {
		fmt.Println(entry.Client, "may not create", entry.Name)
	}
	// Output:
	// 500
	// 500
	// 429
	// 192.0.2.1 may not create todos
}
