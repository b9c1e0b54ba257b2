package soak

import (
	"context"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

// Times are short, so that a run meets each of them often.
const (
	longPoll     = 3 * time.Second
	stallTimeout = time.Second
	creationTime = 20 * time.Millisecond
	changeEvery  = 200 * time.Millisecond
)

// cacheSize is small enough for a run to fill it.
const cacheSize = 4 << 20

// A lane is one protocol's clients, gate and shards.
type lane struct {
	protocol
	opts     Options
	shards   []*shard
	recorder *recorder
	gate     *gatetest.Gate
	counter  *counter
}

func runLane(ctx context.Context, p protocol, opts Options) (result Result, err error) {
	l := &lane{protocol: p, opts: opts, counter: newCounter()}
	l.recorder = newRecorder(l.rand(0), l.counter)
	for _, name := range p.shardNames {
		first, err := l.startInstance(name, p.upstream())
		if err != nil {
			return result, err
		}
		s := &shard{name: name}
		s.active.Store(first)
		l.shards = append(l.shards, s)
		defer func() { s.active.Load().Close() }()
	}
	if l.gate, err = l.startGate(ctx); err != nil {
		return result, err
	}
	defer l.gate.Kill()
	// By then the gate has connected to its upstreams, to check their health.
	_ = pause.For(ctx, time.Second)
	before, err := l.measure(ctx)
	if err != nil {
		return result, err
	}

	result = Result{Protocol: p.name, Before: before, Peak: before}
	err = l.play(ctx, &result.Peak)
	l.check(context.WithoutCancel(ctx), &result)
	result.Counts, result.Problems = l.counter.counts, l.counter.problems
	return result, err
}

// rand returns the nth of the lane's sources of randomness.
func (l *lane) rand(n int) *rand.Rand {
	return rand.New(rand.NewPCG(l.opts.Seed, uint64(crc32.ChecksumIEEE([]byte(l.name)))<<32|uint64(n)))
}

func (l *lane) startGate(ctx context.Context) (*gatetest.Gate, error) {
	cmd := exec.Command(l.opts.Binary)
	settings := append([]string{
		upstreamSetting(l.shards), "PROTOCOL=" + l.name, "ADMIN_PPROF=true", fmt.Sprint("CACHE_SIZE=", cacheSize),
		"TRUSTED_PROXIES=127.0.0.1", "CLIENT_HEADER=" + clientHeader, "PRIORITY_HEADER=" + priorityHeader,
		"STALL_TIMEOUT=" + stallTimeout.String(), "RESPONSE_TIMEOUT=" + (5 * longPoll).String(),
	}, l.settings...)
	if limit := l.opts.MemoryCap; limit > 0 {
		cmd = exec.Command("sh", "-c", `ulimit -d "$1" && exec "$0"`, l.opts.Binary, strconv.FormatInt(limit>>10, 10))
		// The kernel also counts what Go has mapped and handed back.
		settings = append(settings, "GOMEMLIMIT="+strconv.FormatInt(limit/2, 10))
	}
	return gatetest.Start(ctx, cmd, settings...)
}

// play runs the traffic and the faults until the time is up or the gate dies.
func (l *lane) play(ctx context.Context, peak *Usage) error {
	ctx, cancel := context.WithTimeout(ctx, l.opts.Duration)
	transports := []*http.Transport{newTransport(ctx, false), newTransport(ctx, true)}
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()

	for i := range l.opts.Clients {
		c := &client{lane: l, id: i, rand: l.rand(3 + i), script: l.script(), transport: transports[0]}
		if i%5 == 4 {
			c.transport = transports[1]
		}
		running.Go(func() { c.run(ctx) })
	}
	running.Go(func() {
		for random := l.rand(1); pause.For(ctx, changeEvery) == nil; {
			for _, s := range l.shards {
				s.active.Load().upstream.Change(l.pick(random))
			}
		}
	})
	running.Go(func() {
		defer cancel()
		l.watch(ctx, peak)
	})
	return l.causeFaults(ctx, l.rand(2))
}

// pick names a resource. Half the time it is one of a popular few, so that polls
// collapse and creations have followers.
func (l *lane) pick(random *rand.Rand) string {
	if random.IntN(2) == 0 {
		return "r" + strconv.Itoa(random.IntN(4))
	}
	return "r" + strconv.Itoa(random.IntN(4*l.opts.Clients))
}

// check checks the gate once the traffic has ended, and stops it.
func (l *lane) check(ctx context.Context, result *Result) {
	select {
	case <-l.gate.Exited():
		l.counter.problem(fmt.Errorf("the gate died: %w\n%s", l.gate.Wait(ctx), crash(l.gate.Log())))
		return
	default:
	}
	if err := l.settle(ctx, result); err != nil {
		l.counter.problem(err)
	}
	ctx, cancel := context.WithTimeout(ctx, gatetest.Patience)
	defer cancel()
	if err := l.gate.Stop(ctx); err != nil {
		l.counter.problem(fmt.Errorf("the gate did not stop cleanly: %w\n%s", err, crash(l.gate.Log())))
	}
	for line := range strings.Lines(l.gate.Log()) {
		if strings.Contains(line, "panic") || strings.Contains(line, secret) {
			l.counter.problem(fmt.Errorf("the gate logged %.2000s", line))
		}
	}
}

// crash returns the start of what is not a record in a log.
func crash(log string) string {
	var text strings.Builder
	for line := range strings.Lines(log) {
		if !strings.HasPrefix(line, "{") {
			text.WriteString(line)
		}
	}
	return fmt.Sprintf("%.4000s", text.String())
}
