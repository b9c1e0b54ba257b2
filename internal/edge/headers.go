package edge

import (
	"crypto/tls"
	"net/http"
	"net/url"
)

// An HTTP/2 connection compresses all its requests' headers with one state, so a server
// that stops decoding at its limit has to close the connection, with the requests of
// everybody else on it. We have it decode headerMargin past the limit, and refuse the
// one request ourselves.
const headerMargin = 1 << 20

// HTTP/2 counts fieldOverhead for each field besides its name and value. Like net/http,
// we do not hold that against the first freeFields.
const (
	fieldOverhead = 32
	freeFields    = 10
)

// decodePastLimit gives the HTTP/2 connections of server the margin, and leaves HTTP/1
// as it is. Call it after http2.ConfigureServer, whose connections take their settings
// from the server that they are handed.
func decodePastLimit(server *http.Server) {
	settings := &http.Server{
		MaxHeaderBytes: server.MaxHeaderBytes + headerMargin,
		IdleTimeout:    server.IdleTimeout,
		ConnState:      server.ConnState,
		ErrorLog:       server.ErrorLog,
		HTTP2:          server.HTTP2,
	}
	for protocol, serve := range server.TLSNextProto {
		server.TLSNextProto[protocol] = func(_ *http.Server, c *tls.Conn, h http.Handler) { serve(settings, c, h) }
	}
}

// headerSize returns what an HTTP/2 request counts against MaxHeaderSize.
func headerSize(r *http.Request) int {
	size, fields := len(r.Method)+len(r.Host)+len(r.RequestURI), 3
	for name, values := range r.Header {
		for _, value := range values {
			size += len(name) + len(value)
		}
		fields += len(values)
	}
	for name := range r.Trailer {
		size += len(name)
		fields++
	}
	return size + max(fields-freeFields, 0)*fieldOverhead
}

// dropHeaders frees what headerSize counts. The server keeps r until its answer has
// been sent, which a client can put off for each of its streams.
func dropHeaders(r *http.Request) {
	r.Header, r.URL, r.Host, r.RequestURI = http.Header{}, new(url.URL), "", ""
	clear(r.Trailer)
	if r.Method != http.MethodHead { // whose answer must have no body
		r.Method = http.MethodGet
	}
}
