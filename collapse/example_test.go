package collapse_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/gatekeeper/gatekeeper/collapse"
)

func Example() {
	collapser, err := collapse.New(collapse.Options{})
	if err != nil {
		log.Fatal(err)
	}
	handler := collapser.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for collapser.Stats().Followers < 99 { // parked until a change comes
			time.Sleep(time.Millisecond)
		}
		fmt.Println("the upstream answers")
		w.Header().Set("Cache-Control", "public, max-age=5")
		fmt.Fprint(w, "[]")
	}))

	var clients sync.WaitGroup
	for range 100 {
		clients.Go(func() {
			r := httptest.NewRequest(http.MethodGet, "/v1/shape?table=todos&offset=0_0&handle=1-2&live=true", nil)
			handler.ServeHTTP(httptest.NewRecorder(), r)
		})
	}
	clients.Wait()
	fmt.Println(collapser.Stats().Shared, "more get the same")
	// Output:
	// the upstream answers
	// 99 more get the same
}
