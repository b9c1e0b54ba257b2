package warm

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/gatekeeper/gatekeeper/middleware"
)

const (
	userAgent = "gatekeeper-warm"
	// bodyTimeout is how long a body may pause. The gate bounds only the wait
	// for headers, since for it a quiet body may be a stream.
	bodyTimeout = 5 * time.Minute
	// keptBody is how much of an error's body is read for its cause.
	keptBody = 4 << 10
)

// An answer is a response, as the http.ResponseWriter that takes it in.
type answer struct {
	status int
	header http.Header
	body   []byte // the start of an error's
	cut    bool
	pause  *time.Timer
}

func shapeRequest(ctx context.Context, query string) *http.Request {
	r := &http.Request{
		Method: http.MethodGet,
		URL:    &url.URL{Path: "/v1/shape", RawQuery: query},
		Proto:  "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: http.Header{"User-Agent": {userAgent}},
		Body:   http.NoBody,
	}
	return r.WithContext(ctx)
}

// get asks an upstream for a shape. At a gate it waits behind the clients.
func (w *Warmer) get(ctx context.Context, upstream http.Handler, definition string, position url.Values) *answer {
	if w.opts.Secret != "" {
		position.Set("secret", w.opts.Secret)
	}
	position.Set("cache-buster", rand.Text()) // a cache's answer would show nothing
	ctx, cancel := context.WithCancel(middleware.Background(ctx))
	defer cancel()

	a := &answer{header: make(http.Header), pause: time.AfterFunc(bodyTimeout, cancel)}
	a.pause.Stop() // until the headers come
	defer a.pause.Stop()
	a.receive(upstream, shapeRequest(ctx, definition+"&"+position.Encode()))
	a.cut = a.cut || a.status == 0 || ctx.Err() != nil
	return a
}

func (a *answer) receive(h http.Handler, r *http.Request) {
	defer func() {
		if p := recover(); p == http.ErrAbortHandler { //nolint:errorlint // As net/http compares it.
			a.cut = true
		} else if p != nil {
			panic(p)
		}
	}()
	h.ServeHTTP(a, r)
}

func (a *answer) Header() http.Header { return a.header }

func (a *answer) WriteHeader(status int) {
	if a.status == 0 && status >= http.StatusOK {
		a.status = status
	}
	a.pause.Reset(bodyTimeout)
}

func (a *answer) Write(p []byte) (int, error) {
	a.WriteHeader(http.StatusOK)
	if a.status != http.StatusOK {
		a.body = append(a.body, p[:min(len(p), keptBody-len(a.body))]...)
	}
	return len(p), nil
}

func (*answer) Flush() {}

func (a *answer) handle() string { return a.header.Get("Electric-Handle") }

func (a *answer) statusLine() string {
	return fmt.Sprintf("%d %s", a.status, http.StatusText(a.status))
}
