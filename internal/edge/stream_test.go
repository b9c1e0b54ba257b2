package edge

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

func TestClientThatStopsReadingIsCut(t *testing.T) {
	onEveryWire(t, func(t *testing.T, over wire) {
		failed := make(chan struct{})
		s, client := over.serve(t, func(w http.ResponseWriter, _ *http.Request) {
			defer close(failed)
			for chunk, err := make([]byte, 1<<20), error(nil); err == nil; {
				_, err = w.Write(chunk)
			}
		}, func(o *Options) { o.StallTimeout = time.Second })
		client.Timeout = 0
		resp, err := client.Get(s.URL())
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		select {
		case <-failed:
		case <-time.After(patience):
			t.Fatal("the write is still blocked")
		}
		if _, err := io.Copy(io.Discard, resp.Body); err == nil {
			t.Error("the cut body ended as if whole")
		}
	})
}

// Each answer is small enough for net/http to send it after its handler has
// returned, where no handler can set a deadline.
func TestPipeliningClientThatNeverReadsIsCut(t *testing.T) {
	t.Parallel()
	s := start(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 2000)) },
		func(o *Options) { o.StallTimeout = short })
	c := dial(t, s, "")
	var err error
	for err == nil {
		_, err = io.WriteString(c, strings.Repeat(get, 100))
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the server kept the connection")
	}
	awaitConnections(t, s, 0)
}

func TestStreamWithNoCreditIsResetAfterItsHandler(t *testing.T) {
	t.Parallel()
	s := start(t, hello, func(o *Options) { o.StallTimeout = short })
	c := dial(t, s, http2.ClientPreface)
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for name, value := range map[string]string{":method": "GET", ":scheme": "http", ":authority": "gate", ":path": "/"} {
		_ = encoder.WriteField(hpack.HeaderField{Name: name, Value: value})
	}
	framer := http2.NewFramer(c, c)
	_ = framer.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 0})
	_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block.Bytes(), EndHeaders: true, EndStream: true})
	for {
		frame, err := framer.ReadFrame()
		if err != nil {
			t.Fatalf("the stream was not reset: %v", err)
		}
		if reset, ok := frame.(*http2.RSTStreamFrame); ok && reset.ErrCode == http2.ErrCodeInternal {
			return
		}
	}
}
