package stall_test

import (
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/stall"
)

// A reader accepts rate bytes a second, up to left, and then nothing until it is cut.
type reader struct {
	rate, left int
	cut        chan struct{}
}

func (r *reader) Write(p []byte) (int, error) {
	if r.left -= len(p); r.left < 0 {
		<-r.cut
		return 0, io.ErrClosedPipe
	}
	time.Sleep(time.Duration(len(p)) * time.Second / time.Duration(r.rate))
	return len(p), nil
}

func TestOnlyAStalledWriteIsCut(t *testing.T) {
	const size, timeout = 10 << 20, 32 * time.Second
	for name, c := range map[string]struct {
		proto, rate, accepts int
		took                 time.Duration
	}{
		"slow":          {1, 32 << 10, size, 320 * time.Second},
		"slow stream":   {2, 2 << 10, size, 5120 * time.Second},
		"stops":         {1, 100 << 10, 1 << 20, 12*time.Second + timeout}, // from the sweep after 10.24s
		"never started": {1, 1, 0, 4*time.Second + timeout},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var meter stall.Meter
				meter.Bind(&http.Request{ProtoMajor: c.proto})
				client := &reader{rate: c.rate, left: c.accepts, cut: make(chan struct{})}
				defer stall.NewMonitor(timeout).Watch(&meter, func() { close(client.cut) })()
				start := time.Now()
				n, err := meter.Write(client, make([]byte, size))
				if took := time.Since(start); n != c.accepts || (err == nil) != (n == size) || took != c.took {
					t.Errorf("got %d bytes and %v after %v, want %d after %v", n, err, took, c.accepts, c.took)
				}
			})
		})
	}
}

func TestSilenceIsNoStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var meter stall.Meter
		defer stall.NewMonitor(time.Minute).Watch(&meter, func() { t.Error("cut") })()
		for range 3 {
			_ = meter.Do(func() error { time.Sleep(50 * time.Second); return nil })
			time.Sleep(time.Hour)
		}
	})
}

func TestNoCutAfterStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var meter stall.Meter
		stop := stall.NewMonitor(time.Minute).Watch(&meter, func() { t.Error("cut") })
		time.AfterFunc(59*time.Second, stop)
		_ = meter.Do(func() error { time.Sleep(time.Hour); return nil })
		stop()
	})
}
