package warm

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
	"github.com/gatekeeper/gatekeeper/internal/testkit/pgtest"
)

// These benchmarks run the real binary with its default settings, and are meant
// for -benchtime 1x. docs/warming.md has their results.

// The redeploy that the project measures throughout.
const (
	herdShapes   = 1600
	herdSnapshot = 250 * time.Millisecond
	herdFloor    = herdShapes * herdSnapshot / 16 // Electric's snapshot pool
)

func onBoth(b *testing.B, bench func(b *testing.B, url string)) {
	b.Run("sqlite", func(b *testing.B) { bench(b, sqliteURL(b)) })
	b.Run("postgres", func(b *testing.B) { bench(b, pgtest.New(b).URL()) })
}

// A timing is what one warm command took.
type timing struct {
	enqueue, total, cpu time.Duration
	enqueueMiB          float64 // peak resident memory until the jobs were queued
	totalMiB            float64 // and until its last progress line
}

// timeCommand fails unless every shape ends warm.
func timeCommand(b *testing.B, url, target string) (t timing) {
	cmd := exec.CommandContext(b.Context(), gatetest.Binary(b), "warm", "--target", target)
	cmd.Env, cmd.Stderr = gatetest.Environ("STATE_URL="+url), b.Output()
	stdout, err := cmd.StdoutPipe()
	must(b, err)
	start := time.Now()
	must(b, cmd.Start())
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		t.totalMiB = max(t.totalMiB, peakMiB(cmd.Process.Pid))
		if t.enqueue == 0 && !strings.Contains(lines.Text(), "queueing") {
			t.enqueue, t.enqueueMiB = time.Since(start), t.totalMiB
		}
	}
	must(b, cmd.Wait())
	t.total, t.cpu = time.Since(start), cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()
	return t
}

// peakMiB returns 0 for a process that has ended, and off Linux.
func peakMiB(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, value, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, _ = fmt.Sscan(value, &kib)
	return kib / 1024
}

func BenchmarkInstantUpstream(b *testing.B) {
	for _, shapes := range []int{20_400, 204_000} {
		b.Run(fmt.Sprint(shapes), func(b *testing.B) {
			onBoth(b, func(b *testing.B, url string) {
				seed(b, openStore(b, url), sim.Tables(shapes)...)
				for b.Loop() {
					electric, server := listen(b, sim.Options{})
					t := timeCommand(b, url, server.URL)
					if done := electric.Stats().Done; done != shapes {
						b.Fatalf("got %d snapshots, want %d", done, shapes)
					}
					b.ReportMetric(t.enqueue.Seconds(), "enqueue-s")
					b.ReportMetric(t.enqueueMiB, "enqueue-MiB")
					b.ReportMetric(float64(shapes)/(t.total-t.enqueue).Seconds(), "shapes/s")
					b.ReportMetric(t.totalMiB, "peak-MiB")
					b.ReportMetric(t.cpu.Seconds(), "cpu-s")
				}
			})
		})
	}
}

func BenchmarkSlowSnapshots(b *testing.B) {
	onBoth(b, func(b *testing.B, url string) {
		seed(b, openStore(b, url), sim.Tables(herdShapes)...)
		for b.Loop() {
			electric, server := listen(b, sim.Options{Snapshot: sim.Snapshot{Time: herdSnapshot}})
			t := timeCommand(b, url, server.URL)
			b.ReportMetric(t.total.Seconds(), "total-s")
			b.ReportMetric(t.total.Seconds()/herdFloor.Seconds(), "x-floor")
			b.ReportMetric(float64(electric.Stats().Failed), "failed")
		}
	})
}

// BenchmarkBlueGreen times how long clients with blue's handles take to come up
// to date through a new gate in front of green.
func BenchmarkBlueGreen(b *testing.B) {
	tables := sim.Tables(herdShapes)
	switchOver := func(prepare func(target string)) (took time.Duration, created int) {
		blue := sim.New(sim.Options{})
		defer blue.Stop()
		clients := blue.Seed(tables...)
		green, server := listen(b, sim.Options{Snapshot: sim.Snapshot{Time: herdSnapshot}})
		prepare(server.URL)
		green.ResetStats()
		gate := gatetest.New(b, "UPSTREAM_URL="+server.URL)
		crowd := sim.NewCrowd(sim.CrowdOptions{URL: gate.URL}, clients)
		defer crowd.Close()
		await(b, "recovered", func() int { return crowd.Stats().Recovered }, herdShapes)
		return crowd.Recoveries()[herdShapes-1], green.Stats().Started
	}

	url := sqliteURL(b)
	seed(b, openStore(b, url), tables...)
	for b.Loop() {
		cold, _ := switchOver(func(string) {})
		warmed, created := switchOver(func(target string) { timeCommand(b, url, target) })
		b.ReportMetric(cold.Seconds(), "cold-s")
		b.ReportMetric(warmed.Seconds(), "warmed-s")
		b.ReportMetric(cold.Seconds()/warmed.Seconds(), "x-sooner")
		b.ReportMetric(float64(created), "created")
	}
}
