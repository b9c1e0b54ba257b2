package edge

import (
	"bytes"
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

const headerLimit = 64 << 10

func withHeaderLimit(o *Options) { o.MaxHeaderSize = headerLimit }

// filler is text that HTTP/2 cannot compress.
func filler(size int) string { return strings.Repeat("~", size) }

// waysToGrow each add about size bytes to a request, as HTTP/2 counts them.
var waysToGrow = map[string]func(r *http.Request, size int){
	"one header": func(r *http.Request, size int) { r.Header.Set("Authorization", filler(size)) },
	"origin":     func(r *http.Request, size int) { r.Header.Set("Origin", filler(size)) },
	"path":       func(r *http.Request, size int) { r.URL.Path = "/" + filler(size) },
	"query":      func(r *http.Request, size int) { r.URL.RawQuery = filler(size) },
	"many headers": func(r *http.Request, size int) {
		for i := range size / 64 {
			r.Header.Set(fmt.Sprintf("X-%06d", i), filler(24))
		}
	},
	"many cookies": func(r *http.Request, size int) {
		for range size / 1000 {
			r.Header.Add("Cookie", filler(1000-len("cookie")-fieldOverhead))
		}
	},
}

func TestLargeHeadersHurtOnlyTheirOwnRequest(t *testing.T) {
	onEveryWire(t, func(t *testing.T, over wire) {
		if over.major != 2 {
			return
		}
		const polls = 100
		parked, release, answers := make(chan struct{}, polls), make(chan struct{}), make(chan string, polls)
		s, client := over.serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/poll" {
				parked <- struct{}{}
				select {
				case <-release:
				case <-r.Context().Done():
				}
			}
			hello(w, r)
		}, withHeaderLimit)
		expect(t, answer(client.Get(s.URL())), "200 hello") // opens the one connection
		for range polls {
			go func() { answers <- answer(client.Get(s.URL() + "/poll")) }()
			<-parked
		}

		for name, grow := range waysToGrow {
			for size, want := range map[int]string{headerLimit - 500: "200 hello", 70_000: "431", headerLimit + headerMargin - 500: "431"} {
				r, err := http.NewRequest(http.MethodGet, s.URL(), nil)
				if err != nil {
					t.Fatal(err)
				}
				grow(r, size)
				got := answer(client.Do(r))
				if !strings.HasPrefix(got, want) {
					t.Errorf("%s of %d bytes: got %q, want %q", name, size, got[max(len(got)-100, 0):], want)
				}
			}
		}
		close(release)
		for range polls {
			expect(t, <-answers, "200 hello")
		}
		awaitConnections(t, s, 1)
	})
}

// dialFrames opens an HTTP/2 connection whose client takes no body, and sends headers
// of any size.
func dialFrames(t *testing.T, s *Server) *http2.Framer {
	t.Helper()
	c := dial(t, s, http2.ClientPreface)
	frames := http2.NewFramer(c, c)
	if err := frames.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize}); err != nil {
		t.Fatal(err)
	}
	return frames
}

// askFrames sends a request with one large header, and waits for its answer to begin.
func askFrames(frames *http2.Framer, id uint32, size int) error {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for _, f := range [][2]string{{":method", "GET"}, {":scheme", "http"}, {":path", "/"}, {"large", filler(size)}} {
		_ = encoder.WriteField(hpack.HeaderField{Name: f[0], Value: f[1]}) // a buffer takes all
	}
	if err := frames.WriteHeaders(http2.HeadersFrameParam{StreamID: id, EndStream: true}); err != nil {
		return err
	}
	pieces := slices.Collect(slices.Chunk(block.Bytes(), 16<<10))
	for i, piece := range pieces {
		if err := frames.WriteContinuation(id, i == len(pieces)-1, piece); err != nil {
			return err
		}
	}
	for {
		frame, err := frames.ReadFrame()
		if err != nil {
			return err
		}
		switch frame := frame.(type) {
		case *http2.HeadersFrame:
			return nil
		case *http2.GoAwayFrame:
			return http2.ConnectionError(frame.ErrCode)
		}
	}
}

func TestHeadersPastTheMarginEndTheConnection(t *testing.T) {
	t.Parallel()
	s := start(t, hello, withHeaderLimit)
	if err := askFrames(dialFrames(t, s), 1, headerLimit+headerMargin+1000); err == nil {
		t.Error("the request was answered, want the server to stop decoding it")
	}
	awaitConnections(t, s, 0)
}

// It measures the heap, and so does not run in parallel.
func TestRefusedHeadersAreNotHeldWhileTheAnswerWaits(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	frames := dialFrames(t, start(t, hello, withHeaderLimit))
	before := heap()
	for i := range uint32(50) {
		if err := askFrames(frames, 2*i+1, headerMargin); err != nil {
			t.Fatal(err)
		}
	}
	held := heap() - before
	if held > 10<<20 {
		t.Errorf("50 refused requests of 1 MiB hold %d MiB, want at most 10", held>>20)
	}
}
