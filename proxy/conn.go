package proxy

import (
	"bufio"
	"errors"
	"net/http"
	"os"
	"sync"
	"syscall"
	"time"
)

const (
	// maxHeaderBytes bounds the status lines and headers of one response.
	maxHeaderBytes = 1 << 20
	readBufferSize = 16 << 10
)

// errUnusable says that an idle connection has been closed or spoken on, and that
// nothing was sent on it.
var errUnusable = errors.New("the idle connection is not usable")

var readers sync.Pool // of *bufio.Reader

// A conn is a connection of the direct path. One request uses it at a time.
type conn struct {
	*link
	raw      syscall.RawConn // nil if the socket is not the system's
	deadline time.Time

	// These are set only while a response is read.
	in     *bufio.Reader
	room   int                 // left for its headers
	client http.ResponseWriter // once its body has begun
}

func newConn(l *link) *conn {
	c := &conn{link: l}
	if socket, ok := l.socket.(syscall.Conn); ok {
		c.raw, _ = socket.SyscallConn()
	}
	return c
}

// takeTickets reads the TLS session tickets that may have come on a connection which has
// not been used, and reports false if anything else has come.
func (c *conn) takeTickets() bool {
	c.deadline = time.Now().Add(time.Millisecond)
	_ = c.SetReadDeadline(c.deadline) // on a closed connection, the read fails too
	_, err := c.Conn.Read(make([]byte, 1))
	return errors.Is(err, os.ErrDeadlineExceeded)
}

// interrupt fails the read or write that is under way.
func (c *conn) interrupt() { _ = c.socket.Close() }

// send calls write, and returns when the response has begun to arrive in c.in.
func (c *conn) send(now time.Time, timeout time.Duration, reused bool, write func() error) error {
	if c.raw == nil && reused && !c.readsNothing() {
		return errUnusable
	}
	// Setting a deadline is not free, so one that is a little late is reused.
	if c.deadline.Sub(now) < timeout {
		c.deadline = now.Add(timeout + timeout/128)
		_ = c.SetDeadline(c.deadline) // on a closed connection, the read fails too
	}
	var err error
	if c.raw == nil {
		err = write()
	} else {
		err = c.writeAndWait(reused, write)
	}
	if err != nil {
		return err
	}

	c.in, _ = readers.Get().(*bufio.Reader)
	if c.in == nil {
		c.in = bufio.NewReaderSize(c, readBufferSize)
	}
	c.in.Reset(c)
	c.room = maxHeaderBytes
	_, err = c.in.Peek(1)
	return err
}

// writeAndWait calls write, and returns when the socket has something to read.
//
// A plain write and read would make three system calls, of which the middle one
// finds nothing to read yet. Here that call comes first, where it shows that the
// idle connection is still sound; and no buffer is held during the wait.
func (c *conn) writeAndWait(reused bool, write func() error) error {
	var (
		written bool
		failure error
	)
	err := c.raw.Read(func(fd uintptr) (done bool) {
		if written {
			return true
		}
		// A new connection may hold TLS session tickets.
		quiet := isQuiet(fd)
		if reused && !quiet {
			failure = errUnusable
			return true
		}
		written, failure = true, write()
		return failure != nil || !quiet
	})
	return errors.Join(failure, err)
}

// readsNothing is isQuiet for a socket that has no descriptor.
func (c *conn) readsNothing() bool {
	c.deadline = time.Unix(1, 0)
	_ = c.socket.SetReadDeadline(c.deadline)
	_, err := c.socket.Read(make([]byte, 1))
	return errors.Is(err, os.ErrDeadlineExceeded)
}

// beginBody notes that the headers have gone to client.
func (c *conn) beginBody(client http.ResponseWriter) { c.client = client }

// Read fills c.in. Within a body, the client first gets all that has come so far,
// because this read may take long. A response that arrived in one piece never gets
// here, and so leaves in one piece.
func (c *conn) Read(p []byte) (int, error) {
	if c.client == nil {
		if c.room <= 0 {
			return 0, errProtocol
		}
		n, err := c.Conn.Read(p)
		c.room -= n
		return n, err
	}
	if !c.deadline.IsZero() {
		c.deadline = time.Time{}
		_ = c.SetDeadline(c.deadline)
	}
	flush(c.client)
	return c.Conn.Read(p)
}

// finish ends a request's use of c, and reports whether the upstream sent nothing
// beyond its response.
func (c *conn) finish() (clean bool) {
	if c.in == nil {
		return false
	}
	clean = c.in.Buffered() == 0
	c.in.Reset(nil)
	readers.Put(c.in)
	c.in, c.client = nil, nil
	return clean
}
