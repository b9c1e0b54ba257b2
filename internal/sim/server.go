package sim

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// Electric closes a connection, without a word, after this many requests or
// this long idle.
const (
	requestsPerConn = 50
	idleLimit       = 60 * time.Second
)

// Service is an [Electric], or a wrapper around one.
type Service interface {
	http.Handler
	Stop()
	Start(Storage)
}

// ServerOptions configures a [Server].
type ServerOptions struct {
	// Network is where to listen. Default loopback.
	Network *Network
	// Addr is the host and port. Default 127.0.0.1 and a free port.
	Addr string
	// RoundTrip is how far away the server is. A new connection costs one more.
	RoundTrip time.Duration
	// Seed decides which connections [Server.CutConnections] picks.
	Seed uint64
}

// Server serves a handler over HTTP/1.1. If that is a [Service], the server starts
// and stops it, and closes connections as Electric does. It looks through an
// [Authorizer] for that.
type Server struct {
	// URL is http://127.0.0.1:PORT. It stays the same across restarts.
	URL string

	opts    ServerOptions
	serving sync.WaitGroup

	mu       sync.Mutex
	handler  http.Handler // of new connections
	http     *http.Server // nil while the port is closed
	listener net.Listener
	conns    map[net.Conn]*usage
	accepted int
	rand     *rand.Rand
	drained  chan struct{} // if set, closed when no connection is left
}

// A usage is what a server knows of one connection.
type usage struct {
	number   int // in the order of acceptance
	answered int
	busy     bool
}

// Listen serves on a free loopback port until [Server.Close].
func Listen(service Service) (*Server, error) { return Serve(service, ServerOptions{}) }

// Serve serves h until [Server.Close].
func Serve(h http.Handler, opts ServerOptions) (*Server, error) {
	if opts.Addr == "" {
		opts.Addr = "127.0.0.1:0"
	}
	s := &Server{opts: opts, handler: h, conns: make(map[net.Conn]*usage), rand: rand.New(rand.NewPCG(opts.Seed, 0))}
	addr, err := s.listen()
	if err != nil {
		return nil, err
	}
	s.opts.Addr, s.URL = addr, "http://"+addr
	return s, nil
}

// Close kills the service: the port closes, and so does every connection.
// [Server.Start] brings it back. Closing twice is harmless.
func (s *Server) Close() {
	s.Disconnect()
	if service, ok := s.service(); ok {
		service.Stop()
	}
}

// Start brings a closed server back on the same port.
func (s *Server) Start(storage Storage) error {
	if service, ok := s.service(); ok {
		service.Start(storage)
	}
	return s.Reconnect()
}

// Restart is [Server.Close], a pause of outage, and [Server.Start].
func (s *Server) Restart(outage time.Duration, storage Storage) error {
	s.Close()
	time.Sleep(outage)
	return s.Start(storage)
}

// Disconnect takes the network away: every connection drops and new ones are
// refused, while the service runs on.
func (s *Server) Disconnect() {
	s.mu.Lock()
	server := s.http
	s.http = nil
	s.mu.Unlock()
	if server != nil {
		server.Close()
	}
	s.serving.Wait()
}

// Reconnect undoes [Server.Disconnect].
func (s *Server) Reconnect() error {
	_, err := s.listen()
	return err
}

// Redirect gives new connections to h, as when a name or a virtual address moves
// to another instance. Those that are open stay with the old handler, which is
// from now on the caller's to stop.
func (s *Server) Redirect(h http.Handler) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handler = h
}

// CutConnections drops up to n connections, picked at random.
func (s *Server) CutConnections(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	conns := s.connsLocked()
	s.rand.Shuffle(len(conns), func(i, j int) { conns[i], conns[j] = conns[j], conns[i] })
	for _, conn := range conns[:max(0, min(n, len(conns)))] {
		conn.Close()
	}
}

// CloseConnections drops every connection, and leaves the port open and the
// service as it is.
func (s *Server) CloseConnections() { s.Bounce(func() {}) }

// Bounce is a restart behind something that keeps the port open: every
// connection drops, and no new one is served until meanwhile has returned.
func (s *Server) Bounce(meanwhile func()) {
	// A new connection is not served until track has had this lock.
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.connsLocked() {
		conn.Close()
	}
	meanwhile()
}

// Connections returns how many are open, and how many were ever accepted.
func (s *Server) Connections() (open, accepted int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.conns), s.accepted
}

func (s *Server) service() (Service, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return serviceOf(s.handler)
}

// serviceOf returns the service that h is, or that it stands before as an [Authorizer].
func serviceOf(h http.Handler) (Service, bool) {
	if a, ok := h.(*Authorizer); ok {
		return serviceOf(a.next)
	}
	service, ok := h.(Service)
	return service, ok
}

// connsLocked returns the open connections, oldest first.
func (s *Server) connsLocked() []net.Conn {
	return slices.SortedFunc(maps.Keys(s.conns), func(a, b net.Conn) int { return cmp.Compare(s.conns[a].number, s.conns[b].number) })
}

type handlerKey struct{}

func (s *Server) listen() (addr string, err error) {
	listener, err := s.opts.Network.Listen(s.opts.Addr, s.opts.RoundTrip)
	if err != nil {
		return "", fmt.Errorf("start the simulator: %w", err)
	}
	server := &http.Server{
		IdleTimeout: idleLimit, ConnState: s.track, ConnContext: s.bind,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.Context().Value(handlerKey{}).(http.Handler).ServeHTTP(w, r)
		}),
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.drained != nil && !closed(s.drained) {
		close(s.drained)
	}
	s.http, s.listener, s.drained = server, listener, nil
	s.serving.Go(func() {
		_ = server.Serve(listener) // returns when the listener closes
	})
	return listener.Addr().String(), nil
}

// bind ties a connection to the present handler for life.
func (s *Server) bind(ctx context.Context, _ net.Conn) context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	return context.WithValue(ctx, handlerKey{}, s.handler)
}

func (s *Server) track(conn net.Conn, state http.ConnState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch state {
	case http.StateNew:
		s.accepted++
		s.conns[conn] = &usage{number: s.accepted}
		if s.drained != nil {
			conn.Close()
		}
	case http.StateActive:
		s.conns[conn].busy = true
	case http.StateIdle:
		use := s.conns[conn]
		use.answered, use.busy = use.answered+1, false
		if _, electric := serviceOf(s.handler); s.drained != nil || electric && use.answered == requestsPerConn {
			conn.Close()
		}
	case http.StateClosed, http.StateHijacked:
		delete(s.conns, conn)
		s.noteDrainedLocked()
	}
}
