package edge

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestCutBodyIsSeenAsCut(t *testing.T) {
	onEveryWire(t, func(t *testing.T, over wire) {
		s, client := over.serve(t, half, func(*Options) {})
		expect(t, answer(client.Get(s.URL()+"/whole")), "200 half")
		if got := answer(client.Get(s.URL() + "/cut")); got == "200 half" {
			t.Error("the cut body ended as if whole")
		}
	})
}

func TestRequestThatComesTooLateIsServedOrGetsNoAnswer(t *testing.T) {
	t.Parallel()
	s := start(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Context().Err()) },
		func(o *Options) { o.HeaderTimeout = short })
	for _, early := range []string{"", "GET /v1/sh", "GET /v1/shape?table=todos"} {
		c := dial(t, s, early)
		if early == "" {
			time.Sleep(short * 3 / 2)
			_, _ = io.WriteString(c, "GET / HTTP/1.1\r\nHost: gate\r\nConnection: close\r\n\r\n")
		}
		if got, _ := io.ReadAll(c); len(got) > 0 && !strings.HasSuffix(string(got), "<nil>") {
			t.Errorf("after %q: got %q, want a close", early, got)
		}
	}
}

func half(w http.ResponseWriter, r *http.Request) {
	_, _ = io.WriteString(w, "half")
	_ = http.NewResponseController(w).Flush()
	switch r.URL.Path {
	case "/cut":
		panic(http.ErrAbortHandler)
	case "/endless":
		<-r.Context().Done()
	}
}

func TestCutBodyIsAResetInHTTP10(t *testing.T) {
	t.Parallel()
	for _, secure := range []bool{false, true} {
		for path, want := range map[string]error{"/whole": nil, "/cut": syscall.ECONNRESET, "/endless": syscall.ECONNRESET} {
			files := newPair(t)
			roots := files.issue(t, "gate")
			s := start(t, half, func(o *Options) {
				if secure {
					o.Certificate = files.load(t, o.Logger)
				}
			})
			c := dial(t, s, "")
			if secure {
				c = tls.Client(c, &tls.Config{RootCAs: roots, ServerName: "127.0.0.1"})
			}
			_, _ = io.WriteString(c, "GET "+path+" HTTP/1.0\r\n\r\n")
			if path == "/endless" {
				_, _ = c.Read(make([]byte, 1))
				s.Close()
			}
			if _, err := io.ReadAll(c); !errors.Is(err, want) {
				t.Errorf("%s, with TLS %v: the read ended with %v, want %v", path, secure, err, want)
			}
		}
	}
}
