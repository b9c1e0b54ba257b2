package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

// BenchmarkRouting compares the CPU time of two gates that get the same uncached
// reads of 1 KiB at the same time, so that the machine's noise falls on both. One
// has a single upstream, and the other 100 shards.
func BenchmarkRouting(b *testing.B) {
	body := strings.Repeat("x", 1024)
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Electric-Handle", "h")
		_, _ = io.WriteString(w, body)
	}))
	defer origin.Close()
	upstreams := "UPSTREAMS="
	for i := range 100 {
		upstreams += fmt.Sprintf("s%d=%s,", i, origin.URL)
	}

	for _, rule := range []string{"header:X-Shard", "param:shard", "host", "shape"} {
		for _, busy := range []int{1, 100} {
			b.Run(fmt.Sprintf("%s/%d busy", rule, busy), func(b *testing.B) {
				one := gatetest.New(b, "UPSTREAM_URL="+origin.URL, "TRUSTED_PROXIES=127.0.0.1")
				many := gatetest.New(b, upstreams, "ROUTE_BY="+rule, "TRUSTED_PROXIES=127.0.0.1")
				compareCPU(b, one, many, busy)
			})
		}
	}
}

// compareCPU spreads its requests over the first busy shards, with a shape for each.
func compareCPU(b *testing.B, one, many *gatetest.Gate, busy int) {
	transport := &http.Transport{MaxIdleConnsPerHost: 1000, DisableCompression: true}
	defer transport.CloseIdleConnections()
	read := func(g *gatetest.Gate, n int64) {
		shard := fmt.Sprint("s", n%int64(busy))
		target := fmt.Sprintf("%s/v1/shape?handle=h&offset=0_%d&shard=%s&table=todos", g.URL, n, shard)
		r, _ := http.NewRequest(http.MethodGet, target, nil) // the URL is sound
		r.Host, r.Header = shard+".example.com", http.Header{"X-Shard": {shard}}
		resp, err := transport.RoundTrip(r)
		if err != nil || resp.StatusCode != http.StatusOK {
			b.Errorf("got %v and %v", resp, err)
			return
		}
		_, _ = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
	}
	seconds := func(g *gatetest.Gate) float64 {
		metrics, err := g.Metrics(b.Context())
		if err != nil {
			b.Fatal(err)
		}
		return metrics.Sum("process_cpu_seconds_total")
	}
	for n := range int64(1000) {
		read(one, n)
		read(many, n)
	}

	// A scrape of 100 shards has a cost of its own, which the second reading shows.
	oneBefore, manyFirst, manyBefore := seconds(one), seconds(many), seconds(many)
	var next atomic.Int64
	b.SetParallelism(16)
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			n := next.Add(1)
			gates := [2]*gatetest.Gate{one, many}
			read(gates[n%2], n)
			read(gates[1-n%2], n)
		}
	})
	oneUsed, manyUsed := seconds(one)-oneBefore, seconds(many)-manyBefore-(manyBefore-manyFirst)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(1e6*oneUsed/float64(b.N), "µs-one/op")
	b.ReportMetric(1e6*manyUsed/float64(b.N), "µs-many/op")
	b.ReportMetric(manyUsed/oneUsed, "many/one")
}
