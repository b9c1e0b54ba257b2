package cost

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
)

// reads measures catch-up reads of a shape that exists.
func reads(table string, connections int) func(*trial, context.Context) (figures, error) {
	return func(t *trial, ctx context.Context) (figures, error) {
		n, err := t.fetch(ctx, readOf(table))
		if want := len(t.origin.bodies[table]); err != nil || n != int64(want) {
			return nil, fmt.Errorf("got %d of %d bytes: %w", n, want, err)
		}
		return t.saturate(ctx, readOf(table), connections, false)
	}
}

// refusals measures requests for a new shape while creations are stuck. The
// server that it is compared with answers an ordinary read.
func (t *trial) refusals(ctx context.Context) (figures, error) {
	if t.proxy.Gate == nil {
		return t.saturate(ctx, readOf("1k"), 64, false)
	}
	status, err := t.proxy.Status(ctx)
	if err != nil {
		return nil, err
	}
	limit := status.AdaptiveLimit
	for i := range limit {
		c, err := dial(ctx, t.proxy.Addr)
		if err != nil {
			return nil, err
		}
		if err := c.send(readOf("stuck" + strconv.Itoa(i))); err != nil {
			return nil, err
		}
	}
	if err := until(ctx, "the gate is full", func() bool { return t.origin.parked.Load() == int64(limit) }); err != nil {
		return nil, err
	}
	return t.saturate(ctx, readOf("new"), 64, true)
}

// saturate warms the proxy up for a second, and then divides the CPU time that
// it uses under full load by the requests answered.
func (t *trial) saturate(ctx context.Context, target string, connections int, refused bool) (figures, error) {
	if _, err := t.wrk(ctx, target, connections, time.Second, refused); err != nil {
		return nil, err
	}
	before, err := t.proxy.Usage()
	if err != nil {
		return nil, err
	}
	spansBefore := t.collector.count()
	var profiling errgroup.Group
	profiling.Go(func() error { return t.saveProfile(ctx, "cpu", fmt.Sprint("profile?seconds=", t.Time.Seconds())) })
	requests, err := t.wrk(ctx, target, connections, t.Time, refused)
	if err != nil {
		return nil, err
	}
	after, err := t.proxy.Usage()
	if err != nil {
		return nil, err
	}

	measured := figures{
		cpuPerRequest: float64((after.CPU - before.CPU).Microseconds()) / requests,
		perSecond:     requests / t.Time.Seconds(),
		memoryUsed:    mebibytes(after.Memory),
	}
	if t.collector != nil {
		measured[spansEach] = float64(t.collector.count()-spansBefore) / requests
	}
	if err := profiling.Wait(); err != nil {
		return nil, err
	}
	return measured, t.saveProfile(ctx, "heap", "heap")
}

var (
	wrkRequests = regexp.MustCompile(`(\d+) requests in`)
	wrkRefused  = regexp.MustCompile(`Non-2xx or 3xx responses: (\d+)`)
	wrkBroken   = regexp.MustCompile(`Socket errors`)
)

// wrk returns the number of answers. It fails unless all are refusals, or none.
func (t *trial) wrk(ctx context.Context, target string, connections int, d time.Duration, refused bool) (float64, error) {
	args := []string{"--threads=1", "--timeout=30s", fmt.Sprint("--connections=", connections), fmt.Sprint("--duration=", d.Seconds())}
	for _, header := range requestHeaders {
		args = append(args, "--header", header)
	}
	out, err := exec.CommandContext(ctx, "wrk", append(args, "http://"+t.proxy.Addr+target)...).CombinedOutput()
	if err != nil {
		return 0, fmt.Errorf("wrk: %w: %s", err, out)
	}
	number := func(pattern *regexp.Regexp) (n int) {
		if match := pattern.FindSubmatch(out); match != nil {
			n, _ = strconv.Atoi(string(match[1]))
		}
		return n
	}
	requests, wantRefused := number(wrkRequests), 0
	if refused {
		wantRefused = requests
	}
	if requests == 0 || number(wrkRefused) != wantRefused || wrkBroken.Match(out) {
		return 0, fmt.Errorf("wrk got other answers than the case expects:\n%s", out)
	}
	return float64(requests), nil
}
