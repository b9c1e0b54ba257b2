package proxy

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// directIdleTime is well below the 60s after which Electric hangs up.
	directIdleTime = 30 * time.Second
	// maxInformational bounds the 1xx responses to one request.
	maxInformational = 16
)

var (
	errProtocol = errors.New("the upstream's response is not valid")
	// errIdleTimeout stands for a 408 that has crossed the request, which was not read.
	errIdleTimeout = errors.New("the upstream has given up on an idle connection")
)

// Bodies are copied through large buffers, which take fewer system calls. A stream
// of events keeps its buffer for as long as it lasts, so it gets a small one.
var (
	bodyBuffers  = bufferPool{size: 128 << 10}
	eventBuffers = bufferPool{size: 4 << 10}
)

// serveDirect forwards a GET or HEAD that has no body.
func (p *Proxy) serveDirect(w http.ResponseWriter, r *http.Request, path string) {
	p.connectAhead(r)
	for reuse := true; ; {
		c, reused, err := p.directConn(r, reuse)
		if err == nil {
			err = p.exchange(c, w, r, path, reused)
		}
		switch {
		case err == nil:
			return
		case errors.Is(err, errUnusable):
		case errors.Is(err, errIdleTimeout):
			reuse = false
		default:
			if err = resend(r, err); err != nil {
				fail(w, r, err)
				return
			}
			reuse = false
		}
	}
}

// directConn returns a connection for r, and whether that has been open before.
func (p *Proxy) directConn(r *http.Request, reuse bool) (_ *conn, reused bool, err error) {
	connect := p.connect
	if reuse {
		notBefore := p.notBefore(r)
		if c, ok := p.direct.get(notBefore); ok {
			return c, true, nil
		}
		if s := p.takeSpare(notBefore); s != nil {
			connect, reused = s.await, true
		}
	}
	l, err := p.dial(r.Context(), connect)
	if err != nil {
		return nil, false, err
	}
	c := newConn(l)
	if reused && p.tls != nil && !c.takeTickets() {
		_ = c.Close()
		return nil, false, errUnusable
	}
	return c, reused, nil
}

// exchange sends r on c and relays the response, after which c is back in the pool
// or closed. An error means that the client has had no final response.
func (p *Proxy) exchange(c *conn, w http.ResponseWriter, r *http.Request, path string, reused bool) error {
	reusable := false
	detach := context.AfterFunc(r.Context(), c.interrupt)
	defer func() {
		if clean := c.finish(); detach() && reusable && clean {
			p.direct.put(c, c.dialed)
		} else {
			_ = c.Close()
		}
	}()

	sent := time.Now()
	if err := c.send(sent, p.opts.ResponseTimeout, reused, func() error { return p.writeRequest(c, r, path) }); err != nil {
		if errors.Is(err, errUnusable) {
			return err
		}
		return p.roundTrip.orStale(err, reused, sent)
	}
	p.roundTrip.observe(sent)
	resp, err := readResponse(c, w, r)
	if err != nil {
		return err
	}
	if reused && resp.StatusCode == http.StatusRequestTimeout {
		return errIdleTimeout
	}
	p.relocate(resp.Header, r)
	relay(c, w, r, resp)
	reusable = !resp.Close
	return nil
}

func (p *Proxy) writeRequest(c *conn, r *http.Request, path string) error {
	buf := eventBuffers.get()
	defer eventBuffers.put(buf)
	b := append(append(append((*buf)[:0], r.Method...), ' '), path...)
	if r.URL.RawQuery != "" || r.URL.ForceQuery {
		b = append(append(b, '?'), r.URL.RawQuery...)
	}
	b = append(append(b, " HTTP/1.1\r\nHost: "...), p.opts.Upstream.Host...)
	p.upstreamHeaders(r, func(name, value string) {
		b = append(append(append(append(b, "\r\n"...), name...), ": "...), value...)
	})
	_, err := c.Write(append(b, "\r\n\r\n"...))
	return err
}

// readResponse returns the final response, and passes on those that come before.
func readResponse(c *conn, w http.ResponseWriter, r *http.Request) (*http.Response, error) {
	for range maxInformational {
		resp, err := http.ReadResponse(c.in, r)
		switch {
		case err != nil:
			return nil, err
		case resp.StatusCode >= http.StatusOK:
			return resp, nil
		case resp.StatusCode < http.StatusContinue, resp.StatusCode == http.StatusSwitchingProtocols:
			return nil, errProtocol
		}
		h := w.Header()
		own := maps.Clone(h)
		copyHeader(h, resp.Header)
		w.WriteHeader(resp.StatusCode)
		clear(h)
		maps.Copy(h, own)
	}
	return nil, errProtocol
}

// relay passes a response on. It panics with http.ErrAbortHandler if either side
// fails.
func relay(c *conn, w http.ResponseWriter, r *http.Request, resp *http.Response) {
	h := w.Header()
	copyHeader(h, resp.Header)
	noSniff(h)
	if len(resp.Trailer) > 0 {
		h.Add("Trailer", strings.Join(slices.Sorted(maps.Keys(resp.Trailer)), ", "))
	}
	noteFraming(r, resp)
	w.WriteHeader(resp.StatusCode)
	if resp.Body == http.NoBody {
		return
	}

	buffers := &bodyBuffers
	if strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream") {
		buffers = &eventBuffers
	}
	buf := buffers.get()
	defer buffers.put(buf)
	c.beginBody(w)
	for {
		n, err := resp.Body.Read(*buf)
		if _, err := w.Write((*buf)[:n]); err != nil {
			abort(w, r)
		}
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			cut(w, r)
		}
	}

	if len(resp.Trailer) > 0 {
		flush(w) // or the server would give a short body a length, and no trailers
		for name, values := range resp.Trailer {
			h[http.TrailerPrefix+name] = values
		}
	}
}

// copyHeader adds the end-to-end fields of src to dst, which takes them over.
func copyHeader(dst, src http.Header) {
	hop, merge := hopByHopOf(src), len(dst) > 0
	for name, values := range src {
		if hop.has(name) {
			continue
		}
		if merge {
			values = slices.Concat(dst[name], values)
		}
		dst[name] = values
	}
}

// flush ignores a failure, which the next write meets again.
func flush(w http.ResponseWriter) { _ = http.NewResponseController(w).Flush() }

type bufferPool struct {
	size int
	free sync.Pool
}

func (p *bufferPool) get() *[]byte {
	if buf, ok := p.free.Get().(*[]byte); ok {
		return buf
	}
	return new(make([]byte, p.size))
}

func (p *bufferPool) put(buf *[]byte) { p.free.Put(buf) }
