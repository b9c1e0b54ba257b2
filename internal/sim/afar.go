package sim

import (
	"io"
	"net"
	"time"
)

// listenAfar listens on a real socket, and delays what passes through it.
func listenAfar(addr string, roundTrip time.Duration) (net.Listener, error) {
	l, err := net.Listen("tcp", addr)
	if err != nil || roundTrip == 0 {
		return l, err
	}
	return afar{l, roundTrip}, nil
}

type afar struct {
	net.Listener
	roundTrip time.Duration
}

// Accept relays the socket through a pair of pipes. The kernel has shaken hands at
// once, so the first request makes up for that round trip.
func (l afar) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	client, server := newConns(socket.RemoteAddr(), socket.LocalAddr(), l.roundTrip)
	go relay(socket, client)
	time.AfterFunc(l.roundTrip, func() { relay(client, socket) })
	return server, nil
}

func relay(to, from net.Conn) {
	defer to.Close()
	// The wrappers keep the copy to this small buffer.
	_, _ = io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, 4<<10))
}
