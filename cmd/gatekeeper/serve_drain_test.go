package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

// slowElectric parks polls and streams for ever. It holds the headers of the
// table "slow" until release is closed, and answers the rest at once.
func slowElectric(release <-chan struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Electric-Handle", "h")
		w.Header().Set("Cache-Control", "public")
		switch query := r.URL.Query(); {
		case query.Has("live_sse"):
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, upToDate)
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		case query.Has("live"):
			<-r.Context().Done()
		case query.Get("table") == "slow":
			select {
			case <-release:
				_, _ = io.WriteString(w, "[slow]")
			case <-r.Context().Done():
			}
		default:
			_, _ = io.WriteString(w, "[]")
		}
	}
}

const (
	upToDate = `data: {"headers":{"control":"up-to-date"}}` + "\n\n"
	snapshot = "GET /v1/shape?offset=-1&table="
	poll     = "GET /v1/shape?offset=0_0&handle=h&live=true&table=ready"
)

func sendSignal(t *testing.T, g *gatetest.Gate, sig os.Signal) {
	t.Helper()
	if err := g.Signal(sig); err != nil {
		t.Fatal(err)
	}
}

func expectExit(t *testing.T, g *gatetest.Gate, want int) {
	t.Helper()
	got, err := 0, g.Wait(t.Context())
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got = exit.ExitCode()
	} else if err != nil {
		t.Fatal(err)
	}
	if got != want {
		t.Errorf("exited with %d, want %d", got, want)
	}
}

func TestDrainFinishesShortRequestsAndSendsTheRestBack(t *testing.T) {
	release := make(chan struct{})
	g := gateBefore(t, slowElectric(release), "INITIAL_LIMIT=1", "MAX_WAIT=1h", "SHUTDOWN_DELAY=100ms", "SHUTDOWN_GRACE=1h")
	mentions(t, send(t, g.URL, snapshot+"ready").answer(t), "200")

	stream := send(t, g.URL, poll+"&live_sse=true").response(t)
	var retrying []call
	for range 40 { // one leads, and the others follow it
		retrying = append(retrying, send(t, g.URL, poll))
	}
	awaitMetric(t, g, 2, "gatekeeper_permits_in_use", "class=existing")
	awaitMetric(t, g, 39, "gatekeeper_collapse_followers")
	short := send(t, g.URL, snapshot+"slow")
	awaitMetric(t, g, 1, "gatekeeper_permits_in_use", "class=initial")
	retrying = append(retrying, send(t, g.URL, snapshot+"waiting"))
	awaitMetric(t, g, 1, "gatekeeper_waiters", "class=initial")

	sendSignal(t, g, syscall.SIGTERM)
	if got := whole(t, stream); got != "200 "+upToDate {
		t.Errorf("the stream ended as %q, want its one event", got)
	}
	delays := map[string]bool{}
	for _, c := range append(retrying, send(t, g.URL, snapshot+"late")) {
		resp := c.response(t)
		mentions(t, whole(t, resp), "503", `"reason":"draining"`)
		delays[resp.Header.Get("Retry-After")] = true
		if !resp.Close {
			t.Error("a connection was kept for the retry")
		}
	}
	if len(delays) < 3 || delays[""] {
		t.Errorf("got the Retry-After values %v, want a spread", delays)
	}
	mentions(t, send(t, g.AdminURL, "GET /readyz").answer(t), "503")
	mentions(t, send(t, g.AdminURL, "GET /healthz").answer(t), "200")

	close(release)
	mentions(t, short.answer(t), "200 [slow]")
	expectExit(t, g, 0)
}

func TestSIGTERMServesOnWhileUnreadyUntilASecondSignal(t *testing.T) {
	g := gateBefore(t, slowElectric(nil), "SHUTDOWN_DELAY=1h")
	mentions(t, send(t, g.AdminURL, "GET /readyz").answer(t), "200")
	sendSignal(t, g, syscall.SIGTERM)
	gatetest.Eventually(t, func() error {
		if got := send(t, g.AdminURL, "GET /readyz").answer(t); !strings.HasPrefix(got, "503") {
			return fmt.Errorf("/readyz says %q", got)
		}
		return nil
	})
	mentions(t, send(t, g.URL, snapshot+"new").answer(t), "200 []")
	sendSignal(t, g, syscall.SIGTERM)
	expectExit(t, g, 143)
}

func TestSIGINTSkipsTheDelayAndTheGraceEnds(t *testing.T) {
	g := gateBefore(t, slowElectric(nil), "SHUTDOWN_DELAY=1h", "SHUTDOWN_GRACE=200ms")
	send(t, g.URL, "GET /v1/health?table=slow") // holds no permit
	stuck := send(t, g.URL, snapshot+"slow")
	awaitMetric(t, g, 1, "gatekeeper_permits_in_use")
	sendSignal(t, g, os.Interrupt)
	mentions(t, stuck.answer(t), "503", `"reason":"draining"`)
	expectExit(t, g, 0)
	mentions(t, g.Log(), "outlasted the grace")
}
