package sim_test

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

func TestConnectionClosesUnannouncedAfterFiftyRequests(t *testing.T) {
	server, err := sim.Listen(sim.New(sim.Options{}))
	must(t, err)
	defer server.Close()
	conn, err := net.Dial("tcp", strings.TrimPrefix(server.URL, "http://"))
	must(t, err)
	defer conn.Close()
	must(t, conn.SetDeadline(time.Now().Add(30*time.Second)))

	answers := bufio.NewReader(conn)
	for range 50 {
		_, err := io.WriteString(conn, "GET / HTTP/1.1\r\nHost: sim\r\n\r\n")
		must(t, err)
		res, err := http.ReadResponse(answers, nil)
		must(t, err)
		equal(t, "Connection: close", res.Close, false)
	}
	_, err = answers.ReadByte()
	equal(t, "after the last answer", err, io.EOF)
}

func TestCrowdRecoversOverSockets(t *testing.T) {
	const shapes = 20
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	e := sim.New(sim.Options{})
	server, err := sim.Listen(e)
	must(t, err)
	defer server.Close()
	crowd := sim.NewCrowd(sim.CrowdOptions{URL: server.URL}, sim.Subscribers(sim.Tables(shapes)...))
	defer crowd.Close()

	for _, lose := range []func(){
		func() { must(t, server.Restart(0, sim.StorageLost)) },
		func() { server.Bounce(e.Migrate) },
	} {
		must(t, e.Await(ctx, func(s sim.Stats) bool { return s.Parked == shapes }))
		crowd.Mark()
		e.ResetStats()
		lose()
		must(t, crowd.Await(ctx, func(s sim.CrowdStats) bool { return s.Recovered == shapes }))
		equal(t, "snapshots", e.Stats().Done, shapes)
	}
}
