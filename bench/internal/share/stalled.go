package share

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/bench/internal/peer"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/internal/sim"
)

const (
	stalledClients = 400
	chunkSize      = 10 << 20
	cacheMiB       = 256
)

// playStalled compares the gate's memory under stalled clients with that of the same
// gate when it shares nothing, and so holds no body.
func playStalled(ctx context.Context, shapes int, opts peer.Options) (report.Run, error) {
	shared, err := stalledMemory(ctx, shapes, opts, fmt.Sprintf("CACHE_SIZE=%dMiB", cacheMiB))
	if err != nil {
		return report.Run{}, err
	}
	plain, err := stalledMemory(ctx, shapes, opts, "COLLAPSE=false")
	return report.Run{Figures: map[report.Figure]float64{
		memory: shared, memoryPlain: plain, memoryShare: (shared - plain) / cacheMiB,
	}}, err
}

// stalledMemory returns the gate's peak, in MiB, once all clients have stopped reading.
func stalledMemory(ctx context.Context, shapes int, opts peer.Options, setting string) (peak float64, err error) {
	electric := sim.New(sim.Options{Snapshot: sim.Snapshot{Bytes: chunkSize}})
	tables := sim.Tables(shapes)
	electric.Seed(tables...)
	server, err := sim.Listen(electric)
	if err != nil {
		return 0, err
	}
	defer server.Close()
	opts.Upstream, opts.Settings = strings.TrimPrefix(server.URL, "http://"), append(slices.Clip(opts.Settings), setting)
	proxy, err := peer.Start(ctx, peer.Gatekeeper, opts)
	if err != nil {
		return 0, err
	}
	defer proxy.Stop()

	for i := range stalledClients {
		conn, err := beginDownload(proxy.Addr, tables[i%shapes])
		if err != nil {
			return 0, fmt.Errorf("client %d: %w", i, err)
		}
		defer conn.Close()
	}
	for range 10 {
		if err := pause.For(ctx, 200*time.Millisecond); err != nil {
			return 0, err
		}
		used, err := proxy.Usage()
		if err != nil {
			return 0, err
		}
		peak = max(peak, float64(used.Memory)/(1<<20))
	}
	return peak, nil
}

// beginDownload asks for a table's snapshot, and reads no more than its head.
func beginDownload(addr, table string) (_ net.Conn, err error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			conn.Close()
		}
	}()
	_ = conn.SetDeadline(time.Now().Add(time.Minute)) // if it fails, so does the read
	fmt.Fprintf(conn, "GET /v1/shape?table=%s&offset=-1 HTTP/1.1\r\nHost: gate\r\n\r\n", table)
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("the answer is %s", resp.Status)
	}
	return conn, err
}
