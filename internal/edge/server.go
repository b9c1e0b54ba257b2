// Package edge is the listener's side of the command: TLS, HTTP/2, and a bound
// on all that a client can take before or after it holds a permit.
//
// Only time spent waiting for the client counts against it. No deadline runs
// while a handler is silent, so polls and streams may last for ever.
package edge

import (
	"context"
	"crypto/tls"
	"errors"
	"log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http2"
)

// What one HTTP/2 connection may carry. Each shape parks a stream, and a load
// balancer sends many clients down one connection. By default one upload that
// waits for a permit would fill the whole window, and hold up all the others.
const (
	maxStreams       = 1000
	streamWindow     = 256 << 10
	connectionWindow = 3 << 20
)

// lastBytesFactor is how many stall timeouts the end of an HTTP/2 answer may take. Its
// progress is not seen, and it may be behind megabytes for a slow client.
const lastBytesFactor = 20

// Options configures a Server. All but Listen, Certificate, Budget and MinBodyRate must be set.
type Options struct {
	Addr        string
	Listen      func(addr string) (net.Listener, error) // nil listens on TCP
	Certificate *Certificate                            // nil serves HTTP/1.1, and HTTP/2 by prior knowledge, in the clear
	Logger      *slog.Logger

	Budget         *Budget // what its connections draw on, if anything; more get 503
	MaxConnections int     // more get 503
	MaxRefused     int     // that are being told so; more are closed without a word
	MaxHeaderSize  int     // more gets 431
	MaxBodySize    int64   // more gets 413, or fails the handler's read with *http.MaxBytesError

	HeaderTimeout time.Duration // for a handshake, and for a request's headers
	IdleTimeout   time.Duration // between requests
	StallTimeout  time.Duration // for a client that accepts nothing

	// A body that pauses for BodyTimeout, or lags that far behind MinBodyRate
	// bytes a second, fails the handler's read with os.ErrDeadlineExceeded.
	BodyTimeout time.Duration
	MinBodyRate int64
}

// A Server is an HTTP server on a bound address.
type Server struct {
	opts     Options
	next     http.Handler
	listener *listener
	server   *http.Server
	unframed sync.Map // has each *conn on which a handler answers in HTTP/1.0
}

// Listen binds opts.Addr. Connections queue until Serve is called.
func Listen(opts Options) (*Server, error) {
	if opts.Listen == nil {
		opts.Listen = func(addr string) (net.Listener, error) { return net.Listen("tcp", addr) }
	}
	socket, err := opts.Listen(opts.Addr)
	if err != nil {
		return nil, err
	}
	s := &Server{opts: opts}
	s.listener = newListener(socket, &s.opts)
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(opts.Certificate != nil)
	protocols.SetUnencryptedHTTP2(opts.Certificate == nil)
	s.server = &http.Server{
		Handler:                      http.HandlerFunc(s.serveHTTP),
		DisableGeneralOptionsHandler: true,
		Protocols:                    &protocols,
		MaxHeaderBytes:               opts.MaxHeaderSize,
		ReadHeaderTimeout:            opts.HeaderTimeout,
		IdleTimeout:                  opts.IdleTimeout,
		ConnContext:                  withConn,
		ConnState:                    noteState,
		ErrorLog:                     log.New(serverLog{opts.Logger}, "", 0),
	}
	if opts.Certificate != nil {
		s.server.TLSConfig = &tls.Config{GetCertificate: opts.Certificate.present}
	}
	s.server.HTTP2 = &http.HTTP2Config{
		MaxConcurrentStreams:          maxStreams,
		MaxReceiveBufferPerStream:     streamWindow,
		MaxReceiveBufferPerConnection: connectionWindow,
	}
	// The default scheduler looks at each of a connection's streams for every frame,
	// and nearly all of ours are parked. That took a quarter of the CPU in a recovery.
	//nolint:staticcheck // deprecated, but net/http offers no choice of scheduler
	if err := http2.ConfigureServer(s.server, &http2.Server{NewWriteScheduler: http2.NewRandomWriteScheduler}); err != nil {
		s.Close()
		return nil, err
	}
	decodePastLimit(s.server)
	return s, nil
}

// Addr returns the address that was bound.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// URL returns the server's base URL.
func (s *Server) URL() string {
	if s.opts.Certificate != nil {
		return "https://" + s.Addr()
	}
	return "http://" + s.Addr()
}

// Connections returns how many connections are open, within the limit.
func (s *Server) Connections() int64 { return s.listener.open.Load() }

// Refused returns how many connections have come over the limit.
func (s *Server) Refused() int64 { return s.listener.refused.Load() }

// Serve answers requests with next until Shutdown or Close, and then returns nil.
func (s *Server) Serve(next http.Handler) (err error) {
	s.next = next
	if s.opts.Certificate != nil {
		err = s.server.ServeTLS(s.listener, "", "")
	} else {
		err = s.server.Serve(s.listener)
	}
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

// ReloadCertificate reads the certificate's files at once, if there are any, and
// logs the result.
func (s *Server) ReloadCertificate() {
	if s.opts.Certificate != nil {
		s.opts.Certificate.reload()
	}
}

// Shed closes idle connections, and from now on each other one after its
// answer, so that clients come back by way of their load balancer.
func (s *Server) Shed() { s.server.SetKeepAlivesEnabled(false) }

// Shutdown stops listening and lets requests finish. When ctx ends, it cuts
// those that have not.
func (s *Server) Shutdown(ctx context.Context) {
	_ = s.server.Shutdown(ctx) // it fails when ctx ends, which Close answers
	s.Close()
}

// Close stops listening and cuts every connection that is not hijacked.
func (s *Server) Close() {
	for c := range s.unframed.Range {
		c.(*conn).reset()
	}
	_ = s.server.Close()
	_ = s.listener.Close() // in case Serve never ran
}

func (s *Server) serveHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.ProtoMajor == 2:
		s.serveStream(w, r)
	case r.ProtoMinor == 0:
		s.serveUnframed(w, r)
	case r.ContentLength != 0 || s.listener.excess.Load() > 0:
		s.serveLimited(w, r)
	default:
		s.next.ServeHTTP(w, r)
	}
}

func (s *Server) serveStream(w http.ResponseWriter, r *http.Request) {
	stream := newStream(w, r, s.listener.monitor)
	defer stream.detach()
	if headerSize(r) > s.opts.MaxHeaderSize {
		refuseHeaders(stream, r, s.opts.MaxHeaderSize)
	} else {
		s.serveLimited(stream, r)
	}
	stream.finish(lastBytesFactor * s.opts.StallTimeout)
}

// serveUnframed serves HTTP/1.0, in which a close is how a whole body ends. Until
// the handler has returned, any close is a reset, even that of a killed process.
func (s *Server) serveUnframed(w http.ResponseWriter, r *http.Request) {
	c, whole := connOf(r.Context()), false
	c.setLinger(0)
	s.unframed.Store(c, nil)
	defer func() {
		s.unframed.Delete(c)
		if whole {
			c.setLinger(-1)
		} else {
			c.reset() // before TLS announces an orderly close
		}
	}()
	s.serveLimited(w, r)
	whole = true
}

func (s *Server) serveLimited(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 {
		body := newBody(w, r, &s.opts)
		defer body.detach()
		r = r.WithContext(r.Context()) // net/http looks at the body of its own copy
		r.Body = body
	}
	switch {
	case s.listener.excess.Load() > 0 && connOf(r.Context()).excess():
		refuseConnection(w, r)
	case r.ContentLength > s.opts.MaxBodySize:
		refuseBody(w, r, s.opts.MaxBodySize)
	default:
		s.next.ServeHTTP(w, r)
	}
}

// serverLog takes net/http's messages. Most tell of one client's bad handshake
// or frame, which anybody can cause at any rate.
type serverLog struct{ logger *slog.Logger }

func (l serverLog) Write(line []byte) (int, error) {
	text := strings.TrimSpace(string(line))
	level := slog.LevelDebug
	for _, fault := range []string{"http: panic", "http2: panic", "http: Accept error"} {
		if strings.HasPrefix(text, fault) {
			level = slog.LevelError
		}
	}
	l.logger.Log(context.Background(), level, "connection failed", "error", text)
	return len(line), nil
}
