package sim

import (
	"net/http"
	"time"
)

// Terminate is the slow SIGTERM: the port and the idle connections close at once,
// and the requests under way have up to 15 s to end. It returns when the service
// has stopped. [Server.Start] brings it back.
func (s *Server) Terminate() {
	limit := time.NewTimer(drainLimit)
	defer limit.Stop()
	server, drained := s.drain()
	service, _ := s.service()
	if service, ok := service.(interface{ Terminate() }); ok {
		service.Terminate()
	}
	// The last answers may still be on their way out.
	select {
	case <-drained:
	case <-limit.C:
	}

	s.mu.Lock()
	restarted := s.http != server
	s.mu.Unlock()
	if !restarted {
		s.Close()
	}
}

// drain closes the port, and each connection as soon as it has no request.
func (s *Server) drain() (server *http.Server, drained <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listener.Close()
	if s.drained == nil {
		s.drained = make(chan struct{})
	}
	drained = s.drained
	for _, conn := range s.connsLocked() {
		if !s.conns[conn].busy {
			conn.Close()
		}
	}
	s.noteDrainedLocked()
	return s.http, drained
}

func (s *Server) noteDrainedLocked() {
	if s.drained != nil && len(s.conns) == 0 && !closed(s.drained) {
		close(s.drained)
	}
}
