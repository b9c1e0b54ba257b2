package sim

import (
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"
)

// Electric closes a connection, without a word, after this many requests or
// this long idle.
const (
	requestsPerConn = 50
	idleLimit       = 60 * time.Second
)

// Service is what a [Server] serves: an [Electric], or a wrapper around one.
type Service interface {
	http.Handler
	Stop()
	Start(Storage)
}

// Server is a [Service] on a loopback port, over HTTP/1.1.
type Server struct {
	// URL is http://127.0.0.1:PORT. It stays the same across restarts.
	URL string

	service Service
	addr    string
	serving sync.WaitGroup

	mu       sync.Mutex
	http     *http.Server     // nil while stopped
	conns    map[net.Conn]int // requests answered on each
	accepted int
}

// Listen serves on a free port until [Server.Close].
func Listen(service Service) (*Server, error) {
	s := &Server{service: service, addr: "127.0.0.1:0", conns: make(map[net.Conn]int)}
	addr, err := s.listen()
	if err != nil {
		return nil, err
	}
	s.addr, s.URL = addr, "http://"+addr
	return s, nil
}

// Close kills the service: the port closes, and so does every connection.
// [Server.Start] brings it back. Closing twice is harmless.
func (s *Server) Close() {
	s.mu.Lock()
	server := s.http
	s.http = nil
	s.mu.Unlock()
	if server != nil {
		server.Close()
	}
	s.service.Stop()
	s.serving.Wait()
}

// Start brings a closed server back on the same port.
func (s *Server) Start(storage Storage) error {
	s.service.Start(storage)
	_, err := s.listen()
	return err
}

// Restart is [Server.Close], a pause of outage, and [Server.Start].
func (s *Server) Restart(outage time.Duration, storage Storage) error {
	s.Close()
	time.Sleep(outage)
	return s.Start(storage)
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
	for conn := range s.conns {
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

func (s *Server) listen() (addr string, err error) {
	listener, err := net.Listen("tcp", s.addr)
	if err != nil {
		return "", fmt.Errorf("start the simulator: %w", err)
	}
	server := &http.Server{Handler: s.service, IdleTimeout: idleLimit, ConnState: s.track}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.http = server
	s.serving.Go(func() {
		_ = server.Serve(listener) // returns when Close is called
	})
	return listener.Addr().String(), nil
}

func (s *Server) track(conn net.Conn, state http.ConnState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch state {
	case http.StateNew:
		s.accepted++
		s.conns[conn] = 0
	case http.StateIdle:
		if s.conns[conn]++; s.conns[conn] == requestsPerConn {
			conn.Close()
		}
	case http.StateClosed:
		delete(s.conns, conn)
	}
}
