package herd

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gatekeeper/gatekeeper/bench/internal/report"
	"github.com/gatekeeper/gatekeeper/internal/pause"
)

// create asks once for the nth table, and returns the answer with its body closed.
func (t *trial) create(ctx context.Context, n int) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+t.proxy.Addr+"/v1/shape?offset=-1&table=t"+strconv.Itoa(n), nil)
	if err != nil {
		return nil, err
	}
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer res.Body.Close()
	_, err = io.Copy(io.Discard, res.Body)
	return res, err
}

// burst asks at once for as many new shapes as the pool needs backlog for, and
// looks at when those refused are told to come back. Two seconds of creations
// come first, so that the proxy has seen how fast they go.
func burst(backlog time.Duration) func(*trial, context.Context) (report.Run, error) {
	return func(t *trial, ctx context.Context) (report.Run, error) {
		perSecond := t.pool * int(time.Second/t.snapshot(0))
		var requests errgroup.Group
		requests.SetLimit(t.pool)
		for n := range 2 * perSecond {
			requests.Go(func() error {
				_, err := t.create(ctx, -1-n)
				return err
			})
		}
		if err := requests.Wait(); err != nil {
			return report.Run{}, err
		}

		var (
			mu               sync.Mutex
			returns          = make(map[time.Duration]int) // by second
			refused, longest int
			start            = time.Now()
		)
		requests.SetLimit(-1)
		for n := range t.pool + perSecond*int(backlog.Seconds()) {
			requests.Go(func() error {
				res, err := t.create(ctx, n)
				if err != nil || res.StatusCode == http.StatusOK {
					return err
				}
				wait, err := strconv.Atoi(res.Header.Get("Retry-After"))
				mu.Lock()
				defer mu.Unlock()
				refused, longest = refused+1, max(longest, wait)
				returns[time.Since(start).Truncate(time.Second)+time.Duration(wait)*time.Second]++
				return err
			})
		}
		if err := requests.Wait(); err != nil || refused == 0 {
			return report.Run{}, cmp.Or(err, errors.New("nothing was refused"))
		}
		return report.Run{Figures: figures{
			refusals:      float64(refused),
			longestRetry:  float64(longest),
			busiestSecond: 100 * float64(slices.Max(slices.Collect(maps.Values(returns)))) / float64(refused),
		}}, nil
	}
}

// frozen has 500 impatient clients ask a frozen database for a new shape, give
// up after a second and ask for another. It compares the state after 24 s with
// that after 8 s.
func (t *trial) frozen(ctx context.Context) (report.Run, error) {
	t.electric.Freeze()
	ctx, stop := context.WithCancel(ctx)
	var (
		clients sync.WaitGroup
		tries   atomic.Int64
	)
	defer clients.Wait()
	defer stop()
	for range 500 {
		clients.Go(func() {
			for err := pause.For(ctx, rand.N(time.Second)); err == nil; err = ctx.Err() {
				try, giveUp := context.WithTimeout(ctx, time.Second)
				_, _ = t.create(try, int(tries.Add(1))) // no answer can be a good one
				<-try.Done()
				giveUp()
			}
		})
	}

	after := func(d time.Duration) (figures, error) {
		peak, err := t.watch(ctx, d, func() bool { return false })
		state := figures{retryGrowth: float64(tries.Load()), upstreamGrowth: float64(t.electric.Stats().Requests)}
		if err != nil || t.proxy.Gate == nil {
			return state, err
		}
		metrics, err := t.proxy.Gate.Metrics(ctx)
		state[waiterGrowth], state[goroutineGrowth] = float64(peak.Waiting), metrics["go_goroutines"]
		return state, err
	}
	early, err := after(8 * time.Second)
	if err != nil {
		return report.Run{}, err
	}
	late, err := after(16 * time.Second)
	measured := figures{upstreamTotal: late[upstreamGrowth]}
	for figure, value := range late {
		measured[figure] = value / max(early[figure], 1)
	}
	return report.Run{Figures: measured}, err
}
