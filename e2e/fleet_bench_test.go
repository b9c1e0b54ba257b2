package e2e

import (
	"io"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

// BenchmarkFleetRedeploy takes half a minute for each way to balance. The floor is
// the time that Electric's pool needs for the snapshots alone.
func BenchmarkFleetRedeploy(b *testing.B) {
	const shapes, pool = 1600, 16
	for name, byShape := range map[string]bool{"by_shape": true, "at_random": false} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				s := newFleetStack(b)
				gates := s.three(s.postgres.Addr())
				crowd := s.redeploy(shapes, gates, newFleetBalancer(byShape, gates[:2]...))
				b.ReportMetric(float64(s.awaitRecovery(crowd, fleetTotal)), "most-pending")
				last := slices.Max(crowd.Recoveries())
				b.ReportMetric(last.Seconds(), "s-to-recover")
				b.ReportMetric(float64(last)/float64(shapes/pool*fleetSnapshot), "x-floor")
			}
		})
	}
}

// BenchmarkFleetRequestCost reports the CPU time that a gate's process spends for
// each read, alone and in a fleet. The two take turns, so that whatever else the
// machine does falls on both. The rounds cost the same at any load, and an idle
// replica shows how much of the difference they are.
func BenchmarkFleetRequestCost(b *testing.B) {
	const clients, each = 8, 500
	s := newFleetStack(b)
	s.electric.Seed("todos")
	fleet := s.three(s.postgres.Addr())
	gates := map[string]*gatetest.Gate{"alone": gatetest.New(b, "UPSTREAM_URL="+s.server.URL), "fleet": fleet[0]}
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}}
	defer client.CloseIdleConnections()
	read := func(gate *gatetest.Gate) {
		for range each {
			resp, err := client.Get(gate.URL + "/v1/shape?table=todos&offset=-1")
			if err != nil {
				b.Error(err)
				return
			}
			_, err = io.Copy(io.Discard, resp.Body)
			resp.Body.Close()
			if err != nil || resp.StatusCode != http.StatusOK {
				b.Errorf("status %d, error %v", resp.StatusCode, err)
			}
		}
	}
	cpu := func(gate *gatetest.Gate) float64 {
		metrics, err := gate.Metrics(b.Context())
		s.must(err)
		return metrics.Sum("process_cpu_seconds_total")
	}

	spent, idleBefore := map[string]float64{}, cpu(fleet[1])
	for b.Loop() {
		for name, gate := range gates {
			before := cpu(gate)
			var load sync.WaitGroup
			for range clients {
				load.Go(func() { read(gate) })
			}
			load.Wait()
			spent[name] += cpu(gate) - before
		}
	}
	idle := cpu(fleet[1]) - idleBefore
	spent["rounds"] = idle / 2 // the fleet's turns are half of the time
	b.ReportMetric(1e3*idle/b.Elapsed().Seconds(), "ms-cpu/s-idle")
	for name, seconds := range spent {
		b.ReportMetric(1e6*seconds/float64(b.N*clients*each), "µs-cpu/"+name)
	}
}
