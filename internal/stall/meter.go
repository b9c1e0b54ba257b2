// Package stall tells a client that has stopped reading from one that reads
// slowly.
//
// How long a write blocks does not tell them apart. The kernel wakes a writer
// only once a third of the socket's buffer is free, and that buffer grows to
// megabytes. So while a write is blocked, the package asks the kernel whether the
// client still takes bytes.
//
// A write costs two atomic additions. All else is done by whoever sweeps, and
// the connection's deadlines are left to its owner.
package stall

import (
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// piece is the most that is written at once, so that a large write is seen to
	// move even where there is no socket to ask.
	piece = 256 << 10
	// streamPiece is the same for HTTP/2, where flow control can slow one stream
	// without the socket showing it.
	streamPiece = 32 << 10
	// blindFactor stretches the timeout for a TCP socket that the kernel does not
	// tell about. Its buffer may hide progress for that long.
	blindFactor = 4
)

// A Meter watches the writes to one client. Its zero value is ready for use. Apart
// from binding, which comes first, its methods are safe for concurrent use.
type Meter struct {
	socket socket
	http2  bool

	begun, done atomic.Uint32 // a write is under way while they differ

	mu    sync.Mutex
	seen  uint32    // done, at the last look
	acked uint64    // what the client had taken by then
	since time.Time // when it last moved
}

// Bind says that the writes answer r.
func (m *Meter) Bind(r *http.Request) {
	m.socket, m.http2 = socket{ctx: r.Context(), remote: r.RemoteAddr}, r.ProtoMajor == 2
}

// BindConn says that the writes go to c, or to no socket if c is nil.
func (m *Meter) BindConn(c *net.TCPConn) { m.socket = socket{conn: c} }

// Write writes p to w, in pieces.
func (m *Meter) Write(w io.Writer, p []byte) (written int, err error) {
	size := piece
	if m.http2 {
		size = streamPiece
	}
	for {
		m.begun.Add(1)
		n, err := w.Write(p[written:min(written+size, len(p))])
		m.done.Add(1)
		if written += n; err != nil || written == len(p) {
			return written, err
		} else if n == 0 {
			return written, io.ErrShortWrite
		}
	}
}

// Do counts f, such as a flush, as one write.
func (m *Meter) Do(f func() error) error {
	m.begun.Add(1)
	defer m.done.Add(1)
	return f()
}

// Writing reports whether a write is under way.
func (m *Meter) Writing() bool { return m.done.Load() != m.begun.Load() }

// Stalled reports whether a write has been without progress for timeout, counted
// from the first call that saw it so. Call it several times in each timeout.
func (m *Meter) Stalled(now time.Time, timeout time.Duration) bool {
	done := m.done.Load()
	if done == m.begun.Load() {
		return false
	}
	state, err := m.socket.state()
	if err != nil {
		timeout *= blindFactor
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	// Without a backlog it is not the socket that blocks this write, and what the
	// client takes belongs to other HTTP/2 streams.
	if m.since.IsZero() || done != m.seen || state.backlog && state.acked != m.acked {
		m.since = now
	}
	m.seen, m.acked = done, state.acked
	return now.Sub(m.since) >= timeout
}
