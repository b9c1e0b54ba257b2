package sim

import (
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

// window is how many bytes a connection buffers in each direction. A writer that
// is this far ahead of its reader waits.
const window = 256 << 10

// A pipe carries bytes one way, each after the same delay. It waits only on
// timers and conditions, so a synctest bubble's clock runs meanwhile.
type pipe struct {
	delay time.Duration

	mu                    sync.Mutex
	changed               sync.Cond
	segments              []segment
	buffered              int
	readBy, writeBy       time.Time // deadlines
	readClosed, writeDone time.Time // when the other end learns that this one has closed
}

type segment struct {
	data    []byte
	arrives time.Time
}

func newPipe(delay time.Duration) *pipe {
	p := &pipe{delay: delay}
	p.changed.L = &p.mu
	return p
}

func (p *pipe) read(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		next := p.writeDone
		if len(p.segments) > 0 {
			next = p.segments[0].arrives
		}
		switch {
		case !p.readClosed.IsZero():
			return 0, net.ErrClosed
		case due(next) && len(p.segments) == 0:
			return 0, io.EOF
		case due(p.readBy):
			return 0, os.ErrDeadlineExceeded
		case due(next):
			return p.takeLocked(b), nil
		}
		p.waitLocked(next, p.readBy)
	}
}

func (p *pipe) takeLocked(b []byte) int {
	head := &p.segments[0]
	n := copy(b, head.data)
	if head.data = head.data[n:]; len(head.data) == 0 {
		p.segments = slices.Delete(p.segments, 0, 1)
	}
	p.buffered -= n
	p.changed.Broadcast()
	return n
}

func (p *pipe) write(b []byte) (written int, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for written < len(b) {
		switch n := min(len(b)-written, window-p.buffered); {
		case !p.writeDone.IsZero():
			return written, net.ErrClosed
		case due(p.writeBy):
			return written, os.ErrDeadlineExceeded
		case due(p.readClosed):
			return written, syscall.EPIPE
		case n == 0:
			p.waitLocked(p.readClosed, p.writeBy)
		default:
			p.segments = append(p.segments, segment{slices.Clone(b[written:][:n]), time.Now().Add(p.delay)})
			p.buffered += n
			written += n
			p.changed.Broadcast()
		}
	}
	return written, nil
}

// waitLocked returns at the next change, or at the first of the times that is set.
func (p *pipe) waitLocked(times ...time.Time) {
	if times = slices.DeleteFunc(times, time.Time.IsZero); len(times) > 0 {
		stop := after(&p.mu, time.Until(slices.MinFunc(times, time.Time.Compare)), p.changed.Broadcast)
		defer stop()
	}
	p.changed.Wait()
}

func (p *pipe) set(field *time.Time, t time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	*field = t
	p.changed.Broadcast()
}

func due(t time.Time) bool { return !t.IsZero() && !t.After(time.Now()) }

// A conn is one end of a pair of pipes.
type conn struct {
	in, out       *pipe
	local, remote net.Addr
	closing       sync.Once
}

func newConns(client, server net.Addr, roundTrip time.Duration) (clientEnd, serverEnd *conn) {
	up, down := newPipe(roundTrip/2), newPipe(roundTrip/2)
	return &conn{in: down, out: up, local: client, remote: server}, &conn{in: up, out: down, local: server, remote: client}
}

func (c *conn) Read(b []byte) (int, error)  { return c.in.read(b) }
func (c *conn) Write(b []byte) (int, error) { return c.out.write(b) }
func (c *conn) LocalAddr() net.Addr         { return c.local }
func (c *conn) RemoteAddr() net.Addr        { return c.remote }

func (c *conn) Close() error {
	c.closing.Do(func() {
		heard := time.Now().Add(c.out.delay)
		c.in.set(&c.in.readClosed, heard)
		c.out.set(&c.out.writeDone, heard)
	})
	return nil
}

func (c *conn) SetDeadline(t time.Time) error {
	c.in.set(&c.in.readBy, t)
	return c.SetWriteDeadline(t)
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.in.set(&c.in.readBy, t)
	return nil
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.out.set(&c.out.writeBy, t)
	return nil
}
