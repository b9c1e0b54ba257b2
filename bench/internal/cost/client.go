package cost

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
)

// requestHeaders are about what a browser's fetch sends.
var requestHeaders = []string{
	"User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36",
	"Accept: */*",
	"Accept-Encoding: gzip, deflate, br",
	"Accept-Language: en-US,en;q=0.9",
	"Origin: https://app.example",
}

// readOf is the target of a catch-up read. The origin names a shape's handle
// after its table.
func readOf(table string) string {
	return "/v1/shape?table=" + table + "&handle=" + table + "&offset=0_0"
}

func pollOf(table string, cursor int) string {
	return fmt.Sprintf("%s&cursor=%d&live=true", readOf(table), cursor)
}

// A client is one connection. It is much lighter than an http.Client, so that
// thousands of them add little to a measured delay.
type client struct {
	net.Conn
	reader *bufio.Reader
}

// dial returns a client whose connection closes when ctx ends.
func dial(ctx context.Context, addr string) (client, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return client{}, err
	}
	context.AfterFunc(ctx, func() {
		// A reset leaves no socket in TIME_WAIT to use up the next round's ports.
		_ = conn.(*net.TCPConn).SetLinger(0)
		conn.Close()
	})
	return client{conn, bufio.NewReaderSize(conn, 2048)}, nil
}

func (c client) send(target string) error {
	_, err := fmt.Fprintf(c, "GET %s HTTP/1.1\r\nHost: %s\r\n%s\r\n\r\n", target, c.RemoteAddr(), strings.Join(requestHeaders, "\r\n"))
	return err
}

// receive reads a 200 to its end, and returns the length of its body.
func (c client) receive() (int64, error) {
	res, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return 0, err
	}
	n, err := io.Copy(io.Discard, res.Body)
	if err == nil && res.StatusCode != http.StatusOK {
		err = fmt.Errorf("the answer is %s", res.Status)
	}
	return n, err
}

func (c client) get(target string) (int64, error) {
	if err := c.send(target); err != nil {
		return 0, err
	}
	return c.receive()
}

// until polls done for up to a minute.
func until(ctx context.Context, what string, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for !done() {
		if err := pause.For(ctx, 2*time.Millisecond); err != nil {
			return fmt.Errorf("wait until %s: %w", what, err)
		}
	}
	return nil
}
