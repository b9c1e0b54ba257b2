package edge

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// readBody answers with the size of the body, or with why it could not be read.
func readBody(w http.ResponseWriter, r *http.Request) {
	n, err := io.Copy(io.Discard, r.Body)
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case tooLarge:
		fmt.Fprint(w, "too large")
	case errors.Is(err, os.ErrDeadlineExceeded):
		fmt.Fprint(w, "too slow")
	default:
		fmt.Fprint(w, n, err)
	}
}

func TestBodySizeIsLimited(t *testing.T) {
	onEveryWire(t, func(t *testing.T, over wire) {
		s, client := over.serve(t, readBody, func(o *Options) { o.MaxBodySize = 1000 })
		text := func(n int) io.Reader { return strings.NewReader(strings.Repeat("x", n)) }
		expect(t, answer(client.Post(s.URL(), "", text(1000))), "200 1000 <nil>")
		expect(t, answer(client.Post(s.URL(), "", text(1001))), `413 {"code":"body_too_large"`)
		expect(t, answer(client.Post(s.URL(), "", io.MultiReader(text(1001)))), "200 too large") // of no stated length
	})
}

func TestStalledBodyFailsTheRead(t *testing.T) {
	onEveryWire(t, func(t *testing.T, over wire) {
		s, client := over.serve(t, readBody, func(o *Options) { o.BodyTimeout = short })
		body, sender := io.Pipe()
		defer sender.Close()
		go func() { _, _ = io.WriteString(sender, "half") }()
		expect(t, answer(client.Post(s.URL(), "", body)), "200 too slow")
	})
}

func TestTimeInAQueueDoesNotCountAgainstTheBody(t *testing.T) {
	const timeout = 700 * time.Millisecond
	onEveryWire(t, func(t *testing.T, over wire) {
		s, client := over.serve(t, func(w http.ResponseWriter, r *http.Request) {
			for range 2 {
				time.Sleep(2 * timeout)
				_, _ = io.CopyN(io.Discard, r.Body, 1)
			}
			readBody(w, r)
		}, func(o *Options) { o.BodyTimeout, o.MinBodyRate, o.MaxBodySize = timeout, 512, 4<<20 })
		body := strings.NewReader(strings.Repeat("x", 2_000_002)) // more than any buffer on the way
		expect(t, answer(client.Post(s.URL(), "", body)), "200 2000000 <nil>")
	})
}

func TestQueuedUploadHoldsUpNoOtherOnItsConnection(t *testing.T) {
	t.Parallel()
	queued, admit := make(chan struct{}), make(chan struct{})
	s, client := wire{major: 2}.serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/queued" {
			close(queued)
			<-admit
		}
		readBody(w, r)
	}, func(o *Options) { o.MaxBodySize = 8 << 20 })
	upload := func(path string) string {
		return answer(client.Post(s.URL()+path, "", strings.NewReader(strings.Repeat("x", 4_000_000))))
	}
	first := make(chan string, 1)
	go func() { first <- upload("/queued") }()
	<-queued
	second := upload("/")
	close(admit)
	expect(t, second, "200 4000000 <nil>")
	expect(t, <-first, "200 4000000 <nil>")
}

func TestAnswerDoesNotWaitForAnUnreadBody(t *testing.T) {
	t.Parallel()
	const half = "POST / HTTP/1.1\r\nHost: gate\r\nContent-Length: 8\r\n\r\nhalf"
	s := start(t, hello, func(*Options) {})
	expect(t, readAnswer(dial(t, s, half)), "200 hello")
	awaitConnections(t, s, 0)

	whole := dial(t, s, half+"more")
	expect(t, readAnswer(whole), "200 hello")
	time.Sleep(2 * discardTimeout)
	_, _ = io.WriteString(whole, get)
	expect(t, readAnswer(whole), "200 hello")
}

// pacedClient stands in for a connection on which each chunk comes after a pause.
type pacedClient struct {
	http.ResponseWriter
	pause    time.Duration
	chunk    int
	deadline time.Time
}

func (c *pacedClient) SetReadDeadline(t time.Time) error {
	c.deadline = t
	return nil
}

func (c *pacedClient) Read([]byte) (int, error) {
	if left := time.Until(c.deadline); left < c.pause {
		time.Sleep(left)
		return 0, os.ErrDeadlineExceeded
	}
	time.Sleep(c.pause)
	return c.chunk, nil
}

func TestBodyMustKeepUpTheRate(t *testing.T) {
	for name, c := range map[string]struct {
		client pacedClient
		rate   int64
		want   time.Duration // an hour is uncut
	}{
		"at the rate":                    {pacedClient{pause: 10 * time.Second, chunk: 5000}, 500, time.Hour},
		"at half the rate":               {pacedClient{pause: 10 * time.Second, chunk: 2500}, 500, 55 * time.Second},
		"a burst buys no longer a pause": {pacedClient{pause: 31 * time.Second, chunk: 30000}, 1, 30 * time.Second},
		"a trickle, with no rate":        {pacedClient{pause: 20 * time.Second, chunk: 1}, 0, time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := &http.Request{ProtoMajor: 1, Body: io.NopCloser(&c.client)}
				b := newBody(&c.client, r, &Options{MaxBodySize: 1 << 30, BodyTimeout: 30 * time.Second, MinBodyRate: c.rate})
				began, p := time.Now(), make([]byte, 32<<10)
				for err := error(nil); err == nil && time.Since(began) < time.Hour; {
					_, err = b.Read(p)
				}
				if got := time.Since(began); got != c.want {
					t.Errorf("the body lasted %v, want %v", got, c.want)
				}
			})
		})
	}
}
