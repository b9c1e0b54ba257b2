package proxy

import (
	"context"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"
)

// A request that cannot be resent must not meet an unannounced close. Electric
// hangs up after 50 requests, and Node.js after 5 idle seconds.
const (
	generalMaxRequests = 32
	generalIdleTime    = 3 * time.Second
)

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

type linkKey struct{}

// newTransport returns a transport that speaks HTTP on the link in its context.
func newTransport(timeout time.Duration) *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return timedLink{ctx.Value(linkKey{}).(*link), timeout}, nil
		},
		DisableCompression:     true,
		ExpectContinueTimeout:  time.Second,
		ResponseHeaderTimeout:  timeout,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}
}

// A timedLink gives up on an upstream that takes no more of a request. The
// transport's own timeout starts only once all is written.
type timedLink struct {
	*link
	timeout time.Duration
}

func (l timedLink) Write(p []byte) (int, error) {
	_ = l.SetWriteDeadline(time.Now().Add(l.timeout)) // on a closed connection, the write fails too
	return l.link.Write(p)
}

// An attempt is one request on the general path.
type attempt struct {
	proxy *Proxy
	in    *http.Request
	conn  *clientConn
	body  requestBody
	cut   bool // the upstream failed in mid-body
}

// serveGeneral forwards any request.
func (p *Proxy) serveGeneral(w http.ResponseWriter, r *http.Request, path string) {
	a := &attempt{proxy: p, in: r}
	if err := a.connect(); err != nil {
		fail(w, r, err)
		return
	}
	defer a.finish(w)

	header := make(http.Header, len(r.Header))
	p.upstreamHeaders(r, func(name, value string) { header[name] = append(header[name], value) })
	// ReverseProxy sees only the headers that it is to act on.
	shown := *r
	shown.Header = make(http.Header)
	if r.ContentLength != 0 {
		a.body.wrap(r)
		shown.Body = &a.body
	}
	if wantsWebSocket(r) {
		shown.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": r.Header["Upgrade"]}
		maps.Copy(header, shown.Header)
	}

	// ReverseProxy empties the header map after a 1xx.
	own := maps.Clone(w.Header())
	(&httputil.ReverseProxy{
		Transport:  a,
		BufferPool: generalBuffers{},
		ErrorLog:   discardLog,
		Rewrite:    func(pr *httputil.ProxyRequest) { a.rewrite(pr.Out, path, header) },
		ModifyResponse: func(resp *http.Response) error {
			maps.Copy(w.Header(), own)
			p.relocate(resp.Header, r)
			if r.ProtoMajor == 1 && a.body.open.Load() {
				// Or the server would read the rest of the body itself, before it answers.
				w.Header().Set("Connection", "close")
			}
			noSniff(w.Header())
			noteFraming(r, resp)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			maps.Copy(w.Header(), own)
			fail(w, r, err)
		},
	}).ServeHTTP(w, &shown)
}

func (a *attempt) rewrite(out *http.Request, path string, header http.Header) {
	in := a.in.URL
	out.URL = &url.URL{Scheme: "http", Host: a.proxy.opts.Upstream.Host, Opaque: path, RawQuery: in.RawQuery, ForceQuery: in.ForceQuery}
	if strings.HasPrefix(path, "//") { // in Opaque, it would be taken for a host
		out.URL.Opaque, out.URL.RawPath = "", path
		out.URL.Path, _ = url.PathUnescape(path) // it has been parsed before
	}
	out.Host, out.Header, out.Trailer = "", header, a.in.Trailer
}

// RoundTrip implements http.RoundTripper.
func (a *attempt) RoundTrip(out *http.Request) (*http.Response, error) {
	if err := a.preload(out); err != nil {
		return nil, err
	}
	for {
		a.conn.requests++
		sent := time.Now()
		resp, err := a.conn.RoundTrip(out)
		switch {
		case err != nil:
		case resp.StatusCode == http.StatusSwitchingProtocols:
			a.conn.requests = generalMaxRequests // a tunnel is never reused
			return resp, nil
		case resp.StatusCode < http.StatusOK:
			_ = resp.Body.Close()
			return nil, errProtocol
		default:
			a.proxy.roundTrip.observe(sent)
			resp.Body = responseBody{resp.Body, a}
			return resp, nil
		}

		_ = a.conn.Close()
		if err := a.body.failure.Load(); err != nil {
			return nil, *err
		}
		if err := resend(a.in, a.proxy.roundTrip.orStale(err, a.conn.requests > 1, sent)); err != nil {
			return nil, err
		}
		if err := a.dial(); err != nil {
			return nil, err
		}
	}
}

// connect finds a connection for the request, and leaves its body alone.
func (a *attempt) connect() error {
	for {
		c, ok := a.proxy.general.get(a.proxy.notBefore(a.in))
		if !ok {
			return a.dial()
		}
		if c.Err() == nil {
			a.conn = c
			return nil
		}
		_ = c.Close()
	}
}

func (a *attempt) dial() error {
	l, err := a.proxy.dial(a.in.Context(), a.proxy.connect)
	if err != nil {
		return err
	}
	cc, err := a.proxy.transport.NewClientConn(context.WithValue(context.Background(), linkKey{}, l), "http", "upstream:80")
	if err != nil {
		_ = l.Close()
		return dialError{err}
	}
	a.conn = &clientConn{ClientConn: cc, dialed: l.dialed}
	return nil
}

// finish puts the connection back, and aborts a response that was cut. ReverseProxy
// does that too, but only under an http.Server, and without telling the gate.
func (a *attempt) finish(w http.ResponseWriter) {
	switch c := a.conn; {
	case c.Available() > 0 && c.requests < generalMaxRequests:
		a.proxy.general.put(c, c.dialed)
	default:
		_ = c.Close()
	}
	if a.cut && a.body.failure.Load() != nil {
		abort(w, a.in) // the client's doing
	} else if a.cut {
		cut(w, a.in)
	}
}
