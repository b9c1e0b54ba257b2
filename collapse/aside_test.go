package collapse

import (
	"net/http"
	"testing"
)

func TestWorkThatIsDoneAsidePanicsOnItsRequestsGoroutine(t *testing.T) {
	var c Collapser
	c.followers.Store(crowd)
	r, done := &http.Request{ProtoMajor: 2}, false
	if c.aside(r, func() { done = true }); !done {
		t.Error("aside returned before its work")
	}
	defer func() {
		if got := recover(); got != "boom" {
			t.Errorf("panic = %v, want boom", got)
		}
	}()
	c.aside(r, func() { panic("boom") })
}
