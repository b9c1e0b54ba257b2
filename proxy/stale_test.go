package proxy

import (
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

func TestCloseThatCrossesARequestIsToldFromACutAtAnyDistance(t *testing.T) {
	for _, distance := range []time.Duration{0, 50 * time.Millisecond, 250 * time.Millisecond, 800 * time.Millisecond} {
		// How long the upstream has had the second request when it closes.
		for after, want := range map[time.Duration]string{0: "ok", time.Second: "502"} {
			t.Run(fmt.Sprint(distance, " away, after ", after), func(t *testing.T) {
				onBothPaths(t, func(t *testing.T, via path) {
					synctest.Test(t, func(t *testing.T) {
						t.Cleanup(func() { time.Sleep(time.Minute) })
						var (
							network  sim.Network
							requests atomic.Int32
						)
						server := serveOn(t, &network, "", distance, func(w http.ResponseWriter, _ *http.Request) {
							if requests.Add(1) == 2 {
								time.Sleep(after)
								panic(http.ErrAbortHandler)
							}
							_, _ = io.WriteString(w, "ok")
						})
						h := via.to(t, server.URL, func(o *Options) { o.Dial = network.Dial })
						fetch(h)
						equal(t, "answer", fetch(h), want)
					})
				})
			})
		}
	}
}
