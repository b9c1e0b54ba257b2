package reply

import (
	"crypto/tls"
	"net"
	"net/http"
	"time"
)

// Reset makes sure that a response which has begun is seen as cut. Call it on the
// handler's goroutine, before the panic that aborts the response.
//
// That panic closes the connection, which is enough for every client but one that
// speaks HTTP/1.0, as nginx does by default. There a close is how a whole body
// ends, so the connection is reset.
func Reset(w http.ResponseWriter, r *http.Request) {
	if r.ProtoAtLeast(1, 1) {
		return
	}
	// To the writers in between, a hijack would be an upgrade.
	for {
		outer, ok := w.(interface{ Unwrap() http.ResponseWriter })
		if !ok {
			break
		}
		w = outer.Unwrap()
	}
	response := http.NewResponseController(w)
	_ = response.SetWriteDeadline(time.Unix(1, 0)) // or the hijack waits to flush
	conn, _, err := response.Hijack()
	if err != nil {
		return
	}
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn() // TLS would announce the close as orderly
	}
	if socket, ok := conn.(*net.TCPConn); ok {
		_ = socket.SetLinger(0)
	}
	_ = conn.Close()
}
