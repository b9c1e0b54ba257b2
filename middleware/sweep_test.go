package middleware_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
)

// trickle makes table=slow a download that never ends.
func trickle(w http.ResponseWriter, r *http.Request) bool {
	slow := strings.HasPrefix(r.URL.Query().Get("table"), "slow")
	for ok := slow; ok; ok = sleep(r, time.Second) {
		fmt.Fprint(w, "x")
	}
	return slow
}

func TestSnapshotThatNeverStartsGivesItsPermitBack(t *testing.T) {
	bubble(t, fixed(1), func(t *testing.T, r *rig) {
		stuck := r.start("table=stuck&offset=-1")
		time.Sleep(110 * time.Second)
		wantOutcome(t, "200", r.get("table=t&offset=-1"))
		wantOutcome(t, "504", stuck)
		equal(t, "time", stuck.took, 120*time.Second)
		equal(t, "epoch", r.Status().Epoch, 0)
	})
}

func TestSlowDownloadsDoNotBlockCreations(t *testing.T) {
	bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
		r.upstream.setIntercept(trickle)
		r.crowd(100, "table=slow#&offset=-1")
		equal(t, "time for a creation", r.get("table=t&offset=-1").took, 0)
		equal(t, "in use", r.initial().InUse, 100)
	})
}

// A slowClient accepts 100 KiB a second, up to a limit, and then nothing.
type slowClient struct {
	http.ResponseWriter
	left    int
	severed chan struct{}
}

func (c *slowClient) Write(p []byte) (int, error) {
	if c.left -= len(p); c.left < 0 {
		<-c.severed
		return 0, io.ErrClosedPipe
	}
	time.Sleep(time.Duration(len(p)) * time.Second / (100 << 10))
	return len(p), nil
}

func (c *slowClient) SetWriteDeadline(time.Time) error {
	close(c.severed)
	return nil
}

func TestOnlyAStalledClientIsCut(t *testing.T) {
	for accepts, want := range map[int]middleware.CutCause{10 << 20: "", 1 << 20: middleware.CutStalled} {
		bubble(t, middleware.Options{}, func(t *testing.T, r *rig) {
			gate := r.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 10<<20)) }))
			r.handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				gate.ServeHTTP(&slowClient{ResponseWriter: w, left: accepts, severed: make(chan struct{})}, req)
			})
			c := r.get("table=t&offset=-1")
			equal(t, "cause", r.released[0].Cut, want)
			equal(t, "bytes", r.released[0].Bytes, int64(accepts))
			if want != "" {
				equal(t, "time", c.took, 41*time.Second) // 10.24s of progress, and 30s from the next sweep
			}
		})
	}
}
