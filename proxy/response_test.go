package proxy

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/gatekeeper/gatekeeper/middleware"
)

// exchanges maps what an upstream says to what the client must find.
var exchanges = []struct{ name, says, want string }{
	{"no type is invented, and an empty field stays", "HTTP/1.1 200 OK\r\nElectric-Up-To-Date:\r\nContent-Length: 6\r\n\r\n<html>",
		"200 map[Content-Length:[6] Electric-Up-To-Date:[] Outer:[1]] <html> map[]"},
	{"an encoded body is untouched", "HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nEtag: \"e\"\r\nContent-Length: 3\r\n\r\nraw",
		`200 map[Content-Encoding:[gzip] Content-Length:[3] Etag:["e"] Outer:[1]] raw map[]`},
	{"hop-by-hop fields go", "HTTP/1.1 204 No\r\nConnection:\r\nConnection: x-hop\r\nX-Hop: 1\r\nKeep-Alive: 5\r\nOuter: 2\r\n\r\n",
		"204 map[Outer:[1 2]]  map[]"},
	{"103, then 200", "HTTP/1.1 103 Hints\r\nLink: </a>\r\n\r\n" + ok,
		"103 </a>; 200 map[Content-Length:[2] Outer:[1]] ok map[]"},
	{"100, then 409", "HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 409 No\r\nContent-Length: 0\r\n\r\n",
		"100 ; 409 map[Content-Length:[0] Outer:[1]]  map[]"},
	{"announced trailers", "HTTP/1.1 200 OK\r\nTrailer: A\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\nA: 1\r\n\r\n",
		"200 map[Outer:[1]] ok map[A:[1]]"},
	{"unannounced trailers after no body", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nB: 2\r\n\r\n",
		"200 map[Outer:[1]]  map[B:[2]]"},
	{"a body that ends with the connection", "HTTP/1.0 200 OK\r\n\r\nall", "200 map[Outer:[1]] all map[]"},
	{"nonsense", "SSH-2.0\r\n\r\n", "502"},
	{"an impossible status", "HTTP/1.1 042 What\r\n\r\n", "502"},
	{"an upgrade that nobody asked for", "HTTP/1.1 101 Switch\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n", "502"},
	{"endless headers", "HTTP/1.1 200 OK\r\nA: " + strings.Repeat("a", 2*maxHeaderBytes) + "\r\n\r\n", "502"},
}

// find returns what a client finds when the upstream says text: "cut" for a response
// that is visibly incomplete, and only the status for an error of the proxy's.
func find(t *testing.T, via path, text string, edit func(*http.Response)) (found string) {
	h := via.to(t, answering(t, text))
	client := get(t, listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Outer", "1")
		h.ServeHTTP(w, r)
	})), "/")
	for {
		resp, err := http.ReadResponse(client.in, nil)
		if err != nil {
			return "cut"
		}
		body, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		switch {
		case err != nil:
			return "cut"
		case resp.StatusCode < http.StatusOK:
			found += fmt.Sprint(resp.StatusCode, " ", resp.Header.Get("Link"), "; ")
		case strings.HasPrefix(string(body), `{"message":"gatekeeper`):
			return fmt.Sprint(resp.StatusCode)
		default:
			resp.Header.Del("Date")
			edit(resp)
			return found + fmt.Sprint(resp.StatusCode, " ", resp.Header, " ", string(body), " ", resp.Trailer)
		}
	}
}

func TestResponses(t *testing.T) {
	onBothPaths(t, func(t *testing.T, via path) {
		for _, tt := range exchanges {
			equal(t, tt.name, find(t, via, tt.says, func(*http.Response) {}), tt.want)
		}
	})
}

// Whatever bytes the upstream sends, the direct path does as ReverseProxy does.
func FuzzPathsAgree(f *testing.F) {
	for _, tt := range exchanges[:len(exchanges)-1] {
		f.Add(tt.says)
	}
	f.Add("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf")
	f.Add("HTTP/1.1 304 Same\r\nContent-Length: 9\r\nContent-Type: a/b\r\n\r\n")
	f.Fuzz(func(t *testing.T, says string) {
		// The server gives a short body a length if it gets it in one piece.
		unframe := func(resp *http.Response) { resp.Header.Del("Content-Length") }
		equal(t, "direct", find(t, paths["direct"], says, unframe), find(t, paths["general"], says, unframe))
	})
}

func TestCutBodyIsCutForTheClient(t *testing.T) {
	onBothPaths(t, func(t *testing.T, via path) {
		half := strings.Repeat("x", 8<<10)
		for _, framing := range []string{"Content-Length: 99999\r\n\r\n" + half, "Transfer-Encoding: chunked\r\n\r\n2000\r\n" + half + "\r\n"} {
			_, body, err := get(t, listen(t, via.to(t, answering(t, "HTTP/1.1 200 OK\r\n"+framing))), "/").response(t)
			if !errors.Is(err, io.ErrUnexpectedEOF) || !strings.HasPrefix(half, body) {
				t.Errorf("read %d bytes and %v, want a part of the body and an unexpected EOF", len(body), err)
			}
		}
	})
}

func TestStreamIsPassedOnAsItComes(t *testing.T) {
	onBothPaths(t, func(t *testing.T, via path) {
		events := make(chan string)
		defer close(events)
		upstream := listen(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
			w.(http.Flusher).Flush()
			for event := range events {
				fmt.Fprint(w, event)
				w.(http.Flusher).Flush()
			}
		}))
		resp, err := http.ReadResponse(get(t, listen(t, via.to(t, upstream.URL)), "/").in, nil)
		if err != nil {
			t.Fatal(err)
		}
		for _, event := range []string{"data: 1\n\n", "data: " + strings.Repeat("2", 50_000) + "\n\n"} {
			events <- event
			got := make([]byte, len(event))
			_, _ = io.ReadFull(resp.Body, got)
			equal(t, "event", string(got), event)
		}
	})
}

func TestHeadKeepsItsLength(t *testing.T) {
	onBothPaths(t, func(t *testing.T, via path) {
		front := listen(t, via.to(t, answering(t, "HTTP/1.1 200 OK\r\nContent-Length: 12345\r\n\r\n")))
		resp, err := front.Client().Head(front.URL)
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
		equal(t, "length", resp.ContentLength, 12345)
	})
}

func TestCutBodyIsAResetInHTTP10(t *testing.T) {
	onBothPaths(t, func(t *testing.T, via path) {
		for end, want := range map[string]error{"": syscall.ECONNRESET, "0\r\n\r\n": nil} {
			client := connect(t, listen(t, via.to(t, answering(t, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"+end))))
			client.say("GET / HTTP/1.0\r\n\r\n")
			if _, err := io.ReadAll(client); !errors.Is(err, want) {
				t.Errorf("the read ended with %v, want %v", err, want)
			}
		}
	})
}

func TestABodyThatEndsWithItsConnectionIsReported(t *testing.T) {
	onBothPaths(t, func(t *testing.T, via path) {
		for says, want := range map[string]bool{
			"HTTP/1.1 200 OK\r\n\r\nall": true, "HTTP/1.1 204 No\r\n\r\n": false, ok: false,
			"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n": false,
		} {
			var party middleware.Party
			r := httptest.NewRequestWithContext(party.Lead(t.Context()), http.MethodGet, "/", nil)
			via.to(t, answering(t, says)).ServeHTTP(httptest.NewRecorder(), r)
			equal(t, "unframed: "+says, party.Trip().Unframed, want)
		}
	})
}
