package cost

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"github.com/gatekeeper/gatekeeper/bench/internal/peer"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
)

// Options applies to every case.
type Options struct {
	Binary   string        // gatekeeper's
	Settings []string      // added to its own
	CPU      string        // the proxy's core, from [ReserveCore]
	Time     time.Duration // of load in each round; whole seconds
	Hold     time.Duration // of the hold case
	Profile  string        // if set, gatekeeper's profiles are written to files that start so
}

// ReserveCore moves this process, and so the upstream and the load, off the
// last core that it may use, and returns that core.
func ReserveCore() (string, error) {
	self, err := procfs.Self()
	if err != nil {
		return "", err
	}
	status, err := self.NewStatus()
	if err != nil {
		return "", err
	}
	var cores []string
	for _, core := range status.CpusAllowedList {
		cores = append(cores, strconv.FormatUint(core, 10))
	}
	if len(cores) < 2 {
		return "", fmt.Errorf("the cost cases need two cores, and have %d", len(cores))
	}
	rest, last := strings.Join(cores[:len(cores)-1], ","), cores[len(cores)-1]
	if out, err := exec.Command("taskset", "--all-tasks", "--cpu-list", "--pid", rest, strconv.Itoa(self.PID)).CombinedOutput(); err != nil {
		return "", fmt.Errorf("taskset: %w: %s", err, out)
	}
	runtime.SetDefaultGOMAXPROCS()
	return last, nil
}

// Rounds returns how often the case is measured when n rounds are asked for.
func (c Case) Rounds(n int) int {
	if c.once {
		return 1
	}
	return n
}

// A trial is one fresh proxy in front of one fresh origin.
type trial struct {
	Options
	origin     *Origin
	proxy      *peer.Process
	collector  *collector      // nil unless traced
	background *errgroup.Group // clients; an error ends the trial
}

// Measure starts the named peer and puts the case's load on it once.
func (c Case) Measure(ctx context.Context, name string, opts Options) (report.Run, error) {
	t := &trial{Options: opts, origin: NewOrigin()}
	upstream := httptest.NewServer(t.origin)
	defer upstream.Close()

	setup := c.options
	setup.Upstream, setup.CPU, setup.Binary = upstream.Listener.Addr().String(), opts.CPU, opts.Binary
	setup.Settings = slices.Concat(setup.Settings, opts.Settings)
	if opts.Profile != "" {
		setup.Settings = append(setup.Settings, "ADMIN_PPROF=true")
	}
	if c.traced {
		t.collector = new(collector)
		server := httptest.NewServer(t.collector)
		defer server.Close()
		setup.Collector = server.URL
	}
	var err error
	if t.proxy, err = peer.Start(ctx, name, setup); err != nil {
		return report.Run{}, err
	}
	defer t.proxy.Stop()

	ctx, hangUp := context.WithCancel(ctx)
	t.background, ctx = errgroup.WithContext(ctx)
	defer t.background.Wait() //nolint:errcheck // the first error is the context's cause
	defer hangUp()
	if err := t.awaitRoute(ctx); err != nil {
		return report.Run{}, err
	}
	measured, err := c.measure(t, ctx)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return report.Run{Figures: measured}, err
}

// awaitRoute waits for a first answer: Traefik listens before it has routes.
func (t *trial) awaitRoute(ctx context.Context) error {
	return until(ctx, "the proxy answers", func() bool {
		_, err := t.fetch(ctx, readOf("1k"))
		return err == nil
	})
}

// fetch makes one request on a connection of its own.
func (t *trial) fetch(ctx context.Context, target string) (int64, error) {
	ctx, hangUp := context.WithTimeout(ctx, 10*time.Second)
	defer hangUp()
	c, err := dial(ctx, t.proxy.Addr)
	if err != nil {
		return 0, err
	}
	return c.get(target)
}

// saveProfile writes one of gatekeeper's profiles, if they are asked for.
func (t *trial) saveProfile(ctx context.Context, kind, path string) error {
	if t.Profile == "" || t.proxy.Gate == nil {
		return nil
	}
	profile, err := t.proxy.Gate.Admin(ctx, http.MethodGet, "/debug/pprof/"+path, "")
	if err != nil {
		return err
	}
	return os.WriteFile(t.Profile+"."+kind, profile, 0o644)
}

func mebibytes(n int64) float64 { return float64(n) / (1 << 20) }

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
