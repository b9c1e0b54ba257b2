package middleware_test

import (
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware"
)

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) count(text string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Count(b.text.String(), text)
}

func TestAPanicOnTheGatesOwnRequestIsLogged(t *testing.T) {
	panicOn := func(text string) func(http.ResponseWriter, *http.Request) bool {
		return func(_ http.ResponseWriter, req *http.Request) bool {
			if strings.Contains(req.URL.RequestURI(), text) {
				panic("a bug")
			}
			return false
		}
	}
	for name, provoke := range map[string]func(*rig){
		"a health check": func(r *rig) {
			r.upstream.setIntercept(panicOn("health"))
			r.get("table=t&offset=-1")
			go r.Watch(r.t.Context())
		},
		"the end of a snapshot": func(r *rig) {
			r.upstream.setIntercept(panicOn("offset=0_0"))
			r.get("table=limited&offset=-1")
		},
		"a switch": func(r *rig) {
			r.get("table=t&offset=-1")
			r.start("table=t&offset=0_0&handle=t-0&live")
			_ = r.Switch(r.t.Context(), middleware.SwitchOptions{To: &electric{intercept: panicOn("table")}}) // it fails
		},
	} {
		var log logBuffer
		opts := middleware.Options{Logger: slog.New(slog.NewTextHandler(&log, nil)), Tables: admission.Tables{Limits: map[string]int{"limited": 1}}}
		bubble(t, opts, func(t *testing.T, r *rig) {
			provoke(r)
			time.Sleep(5 * time.Second)
			equal(t, name+": lines with the cause and the stack", min(log.count(`panic="a bug"`), log.count("stack=")), 1)
		})
	}
}
