package cost

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gatekeeper/gatekeeper/bench/internal/report"
	"github.com/gatekeeper/gatekeeper/internal/pause"
)

const (
	eventStreams = 10
	fanOutPolls  = 5000
)

// events measures the time from the origin's write of an event to its client's read.
func (t *trial) events(ctx context.Context) (figures, error) {
	delays := make([][]float64, eventStreams)
	var streams errgroup.Group
	for i := range delays {
		// Staggered, so that one event does not queue behind the others.
		if err := pause.For(ctx, eventEvery/eventStreams); err != nil {
			return nil, err
		}
		streams.Go(func() (err error) {
			delays[i], err = t.readEvents(ctx, "s"+strconv.Itoa(i))
			return err
		})
	}
	if err := streams.Wait(); err != nil {
		return nil, err
	}
	return quantiles(slices.Concat(delays...)), nil
}

func (t *trial) readEvents(ctx context.Context, table string) ([]float64, error) {
	ctx, hangUp := context.WithTimeout(ctx, t.Time+time.Minute)
	defer hangUp()
	c, err := dial(ctx, t.proxy.Addr)
	if err != nil {
		return nil, err
	}
	if err := c.send(pollOf(table, 0) + "&live_sse=true"); err != nil {
		return nil, err
	}
	res, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return nil, err
	}
	var delays []float64
	for lines := bufio.NewScanner(res.Body); lines.Scan(); {
		if sent, err := strconv.ParseInt(strings.TrimPrefix(lines.Text(), "data: "), 10, 64); err == nil {
			delays = append(delays, milliseconds(time.Since(time.Unix(0, sent))))
		}
		if len(delays) == int(t.Time/eventEvery) {
			return delays, nil
		}
	}
	return nil, errors.New("the event stream ended early")
}

// fanOut measures the time from one change to each client that polls for it.
// The first change only warms the proxy up.
func (t *trial) fanOut(ctx context.Context) (figures, error) {
	clients := make([]client, fanOutPolls)
	for i := range clients {
		var err error
		if clients[i], err = dial(ctx, t.proxy.Addr); err != nil {
			return nil, err
		}
		if _, err := clients[i].get(readOf("popular")); err != nil {
			return nil, err
		}
	}
	if _, err := t.change(ctx, clients, 1); err != nil {
		return nil, err
	}
	return t.change(ctx, clients, 2)
}

func (t *trial) change(ctx context.Context, clients []client, cursor int) (figures, error) {
	pollsBefore := t.origin.polls.Load()
	arrivals := make([]time.Time, len(clients))
	var answers errgroup.Group
	for i, c := range clients {
		if err := c.send(pollOf("popular", cursor)); err != nil {
			return nil, err
		}
		answers.Go(func() error {
			_, err := c.receive()
			arrivals[i] = time.Now()
			return err
		})
	}
	// nginx looks at a cache lock every 500 ms. The change must not be in step with that.
	if err := pause.For(ctx, time.Second+rand.N(500*time.Millisecond)); err != nil {
		return nil, err
	}
	held := 0
	if t.proxy.Gate != nil {
		status, err := t.proxy.Status(ctx)
		if err != nil {
			return nil, err
		}
		held = status.Permits
	}

	var profiling errgroup.Group
	if t.Profile != "" {
		profiling.Go(func() error { return t.saveProfile(ctx, "cpu", "profile?seconds=1") })
		time.Sleep(200 * time.Millisecond)
	}
	changed := time.Now()
	t.origin.change()
	if err := errors.Join(answers.Wait(), profiling.Wait()); err != nil {
		return nil, fmt.Errorf("a shared poll failed: %w", err)
	}

	delays := make([]float64, len(clients))
	for i, at := range arrivals {
		delays[i] = milliseconds(at.Sub(changed))
	}
	measured := quantiles(delays)
	measured[upstreamRequests] = float64(t.origin.polls.Load() - pollsBefore)
	if t.proxy.Gate != nil {
		measured[permits] = float64(held)
	}
	return measured, nil
}

func quantiles(delays []float64) figures {
	return figures{delayP50: report.Quantile(delays, 0.5), delayP99: report.Quantile(delays, 0.99)}
}
