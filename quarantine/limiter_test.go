package quarantine_test

import (
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/quarantine"
)

func TestConcurrentTriesPassExactlyTheBurst(t *testing.T) {
	for range 100 {
		p := mustNew(t, advised)
		var passed atomic.Int64
		var tries sync.WaitGroup
		for range 40 {
			tries.Go(func() {
				if _, ok := p.Admit(middleware.Creation{Client: "ann"}); ok {
					passed.Add(1)
				}
			})
		}
		tries.Wait()
		if got := passed.Load(); got != 2 {
			t.Fatalf("%d tries passed, want 2", got)
		}
	}
}

func TestConcurrentTriesThroughTheGateCreateExactlyTheBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, advised)
		var tries sync.WaitGroup
		for range 40 {
			tries.Go(func() { r.get("ann", "broken") })
		}
		tries.Wait()
		if created, refused := r.electric.Stats().Started, r.policy.Stats()[0].Refused; created != 2 || refused != 38 {
			t.Errorf("%d creations and %d refusals, want 2 and 38", created, refused)
		}
	})
}

func TestSpentPairStaysSpentAmongAMillionClients(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const crowd = 1_000_000
		r := newRig(t, advised)
		r.want("ann", "broken", 500, 500, 429)
		for i := range crowd {
			if !fail(r.policy, strconv.Itoa(i)) {
				t.Fatalf("client %d was refused its first try", i)
			}
		}
		if got := r.policy.Stats()[0]; got.Tracked != 32768 || got.Untracked != crowd-32767 {
			t.Errorf("stats = %+v, want a full table and the rest untracked", got)
		}
		r.want("ann", "broken", 429)
		r.want("bob", "broken", 500, 500, 500)

		// The crowd's one token is back, and its room with it. Ann owes another.
		time.Sleep(12 * time.Hour)
		r.want("bob", "broken", 500, 500, 429)
		r.want("ann", "broken", 500, 429)
	})
}

func TestLongNamesAreClippedButKeptApart(t *testing.T) {
	p := mustNew(t, quarantine.Options{Limits: quarantine.Limits{Burst: 1}})
	long := strings.Repeat("€", 1000)
	if !fail(p, long+"a") || !fail(p, long+"b") || fail(p, long+"a") {
		t.Error("two clients with a common prefix share a budget")
	}
	if got := p.List()[0].Client; len(got) != 126 || !utf8.ValidString(got) {
		t.Errorf("client is listed as %q", got)
	}
}

// BenchmarkAdmit has a full table. What "admitted" allocates is the function that
// it returns to the gate.
func BenchmarkAdmit(b *testing.B) {
	p := mustNew(b, advised)
	fail(p, "refused")
	fail(p, "refused")
	fail(p, "admitted")
	for i := range 32768 {
		fail(p, strconv.Itoa(i))
	}
	for name, p := range map[string]*quarantine.Policy{"refused": p, "admitted": p, "off": mustNew(b, quarantine.Options{})} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if settle, _ := p.Admit(middleware.Creation{Client: name}); settle != nil {
					settle(middleware.Outcome{})
				}
			}
		})
	}
}

// BenchmarkClients reports the heap that a policy keeps after so many clients
// have each spent a token of both rules.
func BenchmarkClients(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / (1 << 20)
	}
	for _, clients := range []int{100_000, 1_000_000} {
		b.Run(strconv.Itoa(clients), func(b *testing.B) {
			for b.Loop() {
				before := heap()
				p := mustNew(b, quarantine.Options{Limits: quarantine.Limits{Burst: 2, NewShapeBurst: 2, NewShapeRefillEvery: time.Hour}})
				for i := range clients {
					fail(p, "id:user-"+strconv.Itoa(i))
				}
				b.ReportMetric(heap()-before, "MiB")
				runtime.KeepAlive(p)
			}
		})
	}
}
