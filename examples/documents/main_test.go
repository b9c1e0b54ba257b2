package main

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
)

func TestACrowdLoadsADocumentOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		router, err := routes(new(library))
		if err != nil {
			t.Fatal(err)
		}
		bodies := make(chan string, 100)
		var crowd sync.WaitGroup
		for range cap(bodies) {
			crowd.Go(func() {
				w := httptest.NewRecorder()
				router.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/docs/plan", nil))
				bodies <- w.Body.String()
			})
		}
		crowd.Wait()
		close(bodies)

		counts := map[string]int{}
		for body := range bodies {
			counts[body]++
		}
		if counts["document \"plan\", served as initial\n"] != 1 || counts["document \"plan\", served as existing\n"] != 99 {
			t.Errorf("bodies = %v, want one initial and 99 existing", counts)
		}
	})
}
