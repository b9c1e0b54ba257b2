package telemetry

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
)

func TestAccessLogOfAClientThatLeftHasNoStatus(t *testing.T) {
	var log logBuffer
	ctx, hangUp := context.WithCancel(t.Context())
	hangUp()
	AccessLog(log.logger())(newRig(t, middleware.Options{}).handler).
		ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/ready", nil))
	log.expect(t, "status=0")
}

func TestAccessLog(t *testing.T) {
	for name, tt := range map[string]struct {
		handler http.HandlerFunc
		want    string
	}{
		"a body": {
			func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") },
			"method=GET|path=/v1/shape|status=200|bytes=5|aborted=false",
		},
		"the final status after an early one": {
			func(w http.ResponseWriter, _ *http.Request) {
				w.WriteHeader(http.StatusEarlyHints)
				w.WriteHeader(http.StatusConflict)
			},
			"status=409",
		},
		"cut in mid-body": {
			func(w http.ResponseWriter, _ *http.Request) {
				_, _ = io.WriteString(w, "hel")
				panic(http.ErrAbortHandler)
			},
			"status=200|bytes=3|aborted=true",
		},
		"cut before the headers": {
			func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
			"status=0|aborted=true",
		},
		"the response controller works": {
			func(w http.ResponseWriter, _ *http.Request) {
				rc := http.NewResponseController(w)
				if err := errors.Join(rc.SetWriteDeadline(time.Time{}), rc.EnableFullDuplex(), rc.Flush()); err != nil {
					t.Error(err)
				}
			},
			"status=200",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var log logBuffer
			server := httptest.NewServer(AccessLog(log.logger())(tt.handler))
			if resp, err := server.Client().Get(server.URL + "/v1/shape?table=todos&secret=hunter2"); err == nil {
				_, _ = io.Copy(io.Discard, resp.Body)
				resp.Body.Close()
			}
			server.Close() // waits for the handler

			if strings.Contains(log.String(), "hunter2") {
				t.Errorf("the log holds a query value: %s", &log)
			}
			log.expect(t, tt.want)
		})
	}
}
