package proxy

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

// A request that cannot be resent must not meet an unannounced close. Electric
// hangs up after 50 requests, and Node.js after 5 idle seconds.
const (
	generalMaxRequests = 32
	generalIdleTime    = 3 * time.Second
)

// A body of up to smallBody bytes is read first. net/http then sends it in one
// write with the headers.
const smallBody = 2 << 10

// ReverseProxy logs errors that may quote a request. Those that matter reach the
// gate as faults.
var discardLog = log.New(io.Discard, "", 0)

// A clientConn is a connection of the general path. Unlike a Transport, an
// http.ClientConn never resends.
type clientConn struct {
	*http.ClientConn
	dialed   time.Time
	requests int
}

func (p *Proxy) newTransport() *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, _, err := p.dial(ctx) // with TLS, if any, already in place
			return conn, err
		},
		DisableCompression:     true,
		ExpectContinueTimeout:  time.Second,
		ResponseHeaderTimeout:  p.opts.ResponseTimeout,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}
}

// A trip is one request on the general path.
type trip struct {
	proxy *Proxy
	in    *http.Request
	conn  *clientConn
	body  requestBody
	cut   bool // the upstream failed in mid-body
}

// serveGeneral forwards any request.
func (p *Proxy) serveGeneral(w http.ResponseWriter, r *http.Request, path string) {
	t := &trip{proxy: p, in: r}
	defer t.finish()

	header := make(http.Header, len(r.Header))
	p.upstreamHeaders(r, func(name, value string) { header[name] = append(header[name], value) })
	// ReverseProxy sees only the headers that it is to act on.
	shown := *r
	shown.Header = make(http.Header)
	if wantsWebSocket(r) {
		shown.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": r.Header["Upgrade"]}
		maps.Copy(header, shown.Header)
	}

	// ReverseProxy empties the header map after a 1xx.
	own := maps.Clone(w.Header())
	(&httputil.ReverseProxy{
		Transport:  t,
		BufferPool: generalBuffers{},
		ErrorLog:   discardLog,
		Rewrite:    func(pr *httputil.ProxyRequest) { t.rewrite(pr.Out, path, header) },
		ModifyResponse: func(*http.Response) error {
			maps.Copy(w.Header(), own)
			noSniff(w.Header())
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			maps.Copy(w.Header(), own)
			fail(w, r, err)
		},
	}).ServeHTTP(w, &shown)
}

func (t *trip) rewrite(out *http.Request, path string, header http.Header) {
	in := t.in.URL
	out.URL = &url.URL{Scheme: "http", Host: t.proxy.opts.Upstream.Host, Opaque: path, RawQuery: in.RawQuery, ForceQuery: in.ForceQuery}
	if strings.HasPrefix(path, "//") { // in Opaque, it would be taken for a host
		out.URL.Opaque, out.URL.RawPath = "", path
		out.URL.Path, _ = url.PathUnescape(path) // it has been parsed before
	}
	out.Host, out.Header, out.Trailer = "", header, t.in.Trailer
	if out.Body != nil {
		t.body.ReadCloser, t.body.left = out.Body, out.ContentLength
		out.Body = &t.body
	}
}

// RoundTrip implements http.RoundTripper.
func (t *trip) RoundTrip(out *http.Request) (*http.Response, error) {
	if n := out.ContentLength; 0 < n && n <= smallBody && len(out.Header["Expect"]) == 0 {
		body := make([]byte, n)
		if _, err := io.ReadFull(out.Body, body); err != nil {
			return nil, bodyError{err}
		}
		out.Body = io.NopCloser(bytes.NewReader(body))
	}
	for fresh := false; ; fresh = true {
		if err := t.connect(out.Context(), fresh); err != nil {
			return nil, err
		}
		sent := time.Now()
		resp, err := t.conn.RoundTrip(out)
		switch {
		case err != nil:
		case resp.StatusCode == http.StatusSwitchingProtocols:
			t.conn.requests = generalMaxRequests // a tunnel is never reused
			return resp, nil
		case resp.StatusCode < http.StatusOK:
			_ = resp.Body.Close()
			return nil, errProtocol
		default:
			resp.Body = responseBody{resp.Body, t}
			return resp, nil
		}

		_ = t.conn.Close()
		if err := t.body.failure.Load(); err != nil {
			return nil, *err
		}
		if err := resend(t.in, orStale(err, t.conn.requests > 1, sent)); err != nil {
			return nil, err
		}
	}
}

func (t *trip) connect(ctx context.Context, fresh bool) error {
	for t.conn = nil; t.conn == nil && !fresh; {
		c, ok := t.proxy.general.get()
		if fresh = !ok; ok && c.Err() == nil {
			t.conn = c
		}
	}
	if t.conn == nil {
		cc, err := t.proxy.transport.NewClientConn(ctx, "http", t.proxy.addr)
		if err != nil {
			return dialError{err}
		}
		t.conn = &clientConn{ClientConn: cc, dialed: time.Now()}
	}
	t.conn.requests++
	return nil
}

// finish puts the connection back, and aborts a response that was cut. ReverseProxy
// does that too, but only under an http.Server, and without telling the gate.
func (t *trip) finish() {
	switch c := t.conn; {
	case c == nil:
	case c.Available() > 0 && c.requests < generalMaxRequests:
		t.proxy.general.put(c, c.dialed)
	default:
		_ = c.Close()
	}
	if t.cut && t.body.failure.Load() != nil {
		panic(http.ErrAbortHandler) // the client's doing
	} else if t.cut {
		cut(t.in)
	}
}

// A requestBody keeps the client's faults from being taken for the upstream's.
type requestBody struct {
	io.ReadCloser
	left    int64 // negative if not known
	failure atomic.Pointer[bodyError]
}

func (b *requestBody) Read(p []byte) (int, error) {
	// The transport reads once more after the last byte. By then the response may
	// have begun, and the server have closed the body.
	if b.left == 0 {
		return 0, io.EOF
	}
	n, err := b.ReadCloser.Read(p)
	b.left -= int64(n)
	if err != nil && !errors.Is(err, io.EOF) {
		b.failure.Store(&bodyError{err})
	}
	return n, err
}

type responseBody struct {
	io.ReadCloser
	trip *trip
}

func (b responseBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.trip.cut = err != nil && !errors.Is(err, io.EOF)
	return n, err
}

// generalBuffers lends ReverseProxy the direct path's buffers.
type generalBuffers struct{}

func (generalBuffers) Get() []byte    { return *bodyBuffers.get() }
func (generalBuffers) Put(buf []byte) { bodyBuffers.put(&buf) }
