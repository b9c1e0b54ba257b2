package cost

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// A load is what wrk sends, again and again.
type load struct {
	table       string // a shape that exists, unless refused
	query       string // added to a catch-up read's
	body        string // if set, the request is a POST
	connections int
	refused     bool // every answer is to be a refusal
}

var smallRead = load{table: "1k", connections: 64}

func (l load) target() string { return readOf(l.table) + l.query }

// script has wrk read from a thousand offsets in turn, so that no two requests under
// way are identical, and each must be carried to the origin.
func (l load) script() string {
	var post string
	if l.body != "" {
		post = fmt.Sprintf("wrk.method, wrk.body = 'POST', %q", l.body)
	}
	return post + `
		local requests, turn = {}, 0
		function init()
			for i = 0, 999 do requests[i] = wrk.format(nil, (wrk.path:gsub("offset=0_0", "offset=" .. i .. "_0"))) end
		end
		function request()
			turn = (turn + 1) % 1000
			return requests[turn]
		end`
}

// wideQuery defines a shape by a list of 150 values, in 4 KB.
func wideQuery() string {
	query, places := make(url.Values), make([]string, 150)
	for i := range places {
		places[i] = fmt.Sprint("$", i+1)
		query.Set(fmt.Sprintf("params[%d]", i+1), strconv.Itoa(i*i))
	}
	query.Set("where", "id IN ("+strings.Join(places, ",")+")")
	return "&" + query.Encode()
}

// answered measures a load that the origin answers.
func answered(l load) func(*trial, context.Context) (figures, error) {
	return func(t *trial, ctx context.Context) (figures, error) {
		n, err := t.fetch(ctx, l.target())
		if want := len(t.origin.bodies[l.table]); err != nil || n != int64(want) {
			return nil, fmt.Errorf("got %d of %d bytes: %w", n, want, err)
		}
		return t.saturate(ctx, l)
	}
}

// refusals measures requests for a new shape while creations are stuck. The
// server that it is compared with answers an ordinary read.
func (t *trial) refusals(ctx context.Context) (figures, error) {
	if t.proxy.Gate == nil {
		return t.saturate(ctx, smallRead)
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
	return t.saturate(ctx, load{table: "new", connections: 64, refused: true})
}

// saturate warms the proxy up for a second, and then divides the CPU time that
// it uses under full load by the requests answered.
func (t *trial) saturate(ctx context.Context, l load) (figures, error) {
	if _, err := t.wrk(ctx, l, time.Second); err != nil {
		return nil, err
	}
	before, err := t.proxy.Usage()
	if err != nil {
		return nil, err
	}
	spansBefore := t.collector.count()
	var profiling errgroup.Group
	profiling.Go(func() error { return t.saveProfile(ctx, "cpu", fmt.Sprint("profile?seconds=", t.Time.Seconds())) })
	requests, err := t.wrk(ctx, l, t.Time)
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
func (t *trial) wrk(ctx context.Context, l load, d time.Duration) (float64, error) {
	args := []string{"--threads=1", "--timeout=30s", fmt.Sprint("--connections=", l.connections), fmt.Sprint("--duration=", d.Seconds())}
	for _, header := range requestHeaders {
		args = append(args, "--header", header)
	}
	script, err := os.CreateTemp("", "load-*.lua")
	if err != nil {
		return 0, err
	}
	defer os.Remove(script.Name())
	_, err = script.WriteString(l.script())
	if err := errors.Join(err, script.Close()); err != nil {
		return 0, err
	}
	args = append(args, "--script", script.Name())
	out, err := exec.CommandContext(ctx, "wrk", append(args, "http://"+t.proxy.Addr+l.target())...).CombinedOutput()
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
	if l.refused {
		wantRefused = requests
	}
	if requests == 0 || number(wrkRefused) != wantRefused || wrkBroken.Match(out) {
		return 0, fmt.Errorf("wrk got other answers than the case expects:\n%s", out)
	}
	return float64(requests), nil
}
