package scale

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gatekeeper/gatekeeper/bench/internal/peer"
	"github.com/gatekeeper/gatekeeper/bench/internal/report"
	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

const (
	outage = time.Second
	// patience is how long the crowd may take to gather, and to recover.
	patience = 5 * time.Minute
)

// Options applies to every case.
type Options struct {
	Binary   string   // gatekeeper's
	Settings []string // added to its own. With ADMIN_PPROF=true, its profiles are saved
	Verbose  bool     // print the state every few seconds, and gatekeeper's log
}

// A trial is one scenario, played once.
type trial struct {
	scenario
	Options
	electric   *sim.Electric
	server     *sim.Server
	gate       *peer.Process
	crowd      *sim.Crowd
	background *errgroup.Group // an error ends the trial
	cleanup    []func()
}

// Play runs the named case once.
func Play(ctx context.Context, name string, opts Options) (report.Run, error) {
	// The crowd shares the machine with the gate, and should spend memory rather than CPU.
	defer debug.SetGCPercent(debug.SetGCPercent(300))

	all := scenarios()
	t := &trial{scenario: all[slices.IndexFunc(all, func(s scenario) bool { return s.name == name })], Options: opts}
	defer func() {
		for _, undo := range slices.Backward(t.cleanup) {
			undo()
		}
	}()
	if err := t.start(ctx); err != nil {
		return report.Run{}, err
	}
	if err := t.gather(ctx); err != nil {
		return report.Run{}, fmt.Errorf("park the clients: %w", err)
	}
	figures, err := t.measure(ctx)
	return report.Run{Figures: figures}, err
}

// start sizes the limits for the crowd, as its operator would.
func (t *trial) start(ctx context.Context) (err error) {
	existing := t.shapes + t.shapes/5 + 1000
	t.electric = sim.New(sim.Options{Pool: pool, Snapshot: sim.Snapshot{Time: snapshot, Bytes: 2 << 10}, ExistingLimit: existing})
	if t.server, err = sim.Listen(t.electric); err != nil {
		return err
	}
	t.cleanup = append(t.cleanup, t.server.Close)

	sized := []string{
		fmt.Sprint("EXISTING_LIMIT=", existing), fmt.Sprint("MAX_WAITERS=", t.clients), fmt.Sprint("MAX_FOLLOWERS=", t.clients),
		"GOMEMLIMIT=1843MiB", // what the gate sets by itself in a container of 2 GiB
	}
	t.gate, err = peer.Start(ctx, peer.Gatekeeper, peer.Options{
		Upstream: strings.TrimPrefix(t.server.URL, "http://"), Binary: t.Binary, Settings: append(sized, t.Settings...),
	})
	if err != nil {
		return err
	}
	t.cleanup = append(t.cleanup, t.gate.Stop)
	if t.Verbose {
		t.cleanup = append(t.cleanup, func() { fmt.Fprint(os.Stderr, t.gate.Gate.Log()) })
	}

	front, err := newBalancer(ctx, t.gate.Addr, t.clients)
	if err != nil {
		return err
	}
	t.crowd = sim.NewCrowd(sim.CrowdOptions{URL: t.gate.Gate.URL, Transport: front}, nil)
	t.cleanup = append(t.cleanup, t.crowd.Close, front.close)
	return nil
}

// gather parks every client on a shape that exists.
func (t *trial) gather(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	clients := t.electric.SeedShapes(sim.Shapes("todos", t.shapes)...)
	for rank, n := range t.audience() {
		clients = append(clients, slices.Repeat(clients[rank:rank+1], n-1)...)
	}
	added := 0
	for batch := range slices.Chunk(clients, 2000) {
		t.crowd.Add(batch...)
		added += len(batch)
		err := gatetest.Poll(ctx, func() error {
			m, err := t.gate.Gate.Metrics(ctx)
			if err != nil {
				return err
			}
			// Some are always between two polls.
			if parked := m.Sum("gatekeeper_permits_in_use") + m["gatekeeper_collapse_followers"]; parked < 0.98*float64(added) {
				return fmt.Errorf("%.0f of %d are parked", parked, added)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return pause.For(ctx, time.Second)
}

// measure follows the clients from the event until all are up to date. Time counts
// from when the instance that is to create the shapes can be reached.
func (t *trial) measure(ctx context.Context) (map[report.Figure]float64, error) {
	before, err := t.gate.Usage()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	t.background, ctx = errgroup.WithContext(ctx)
	defer t.background.Wait() //nolint:errcheck // the first error is the context's cause
	defer cancel()

	t.crowd.Mark()
	target, err := t.event(t, ctx)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	if slices.Contains(t.Settings, "ADMIN_PPROF=true") {
		t.background.Go(func() error { return t.saveProfiles(ctx) })
	}
	after, clients := before, t.crowd.Stats()
	peak, creating := before.Memory, time.Duration(0)
	for i := 0; clients.Recovered+clients.Fatal < t.clients && time.Since(began) < patience; i++ {
		if pause.For(ctx, 100*time.Millisecond) != nil {
			return nil, context.Cause(ctx)
		}
		clients = t.crowd.Stats()
		db := target.Stats()
		if db.Done < t.shapes {
			creating = time.Since(began)
		}
		if i%5 != 0 && clients.Recovered < t.clients {
			continue
		}
		if after, err = t.gate.Usage(); err != nil {
			return nil, err
		}
		peak = max(peak, after.Memory)
		if t.Verbose && i%25 == 0 {
			fmt.Fprintf(os.Stderr, "%5.1fs busy=%d pending=%d done=%d parked=%d  recovered=%d requests=%d errors=%v  gate: %d MiB, CPU %v\n",
				time.Since(began).Seconds(), db.Busy, db.Pending, db.Done, db.Parked,
				clients.Recovered, clients.Requests, clients.ByStatus, after.Memory>>20, after.CPU-before.CPU)
		}
	}
	return map[report.Figure]float64{
		peakMemory:   float64(peak >> 20),
		parkedMemory: float64(before.Memory >> 20),
		created:      creating.Seconds() / t.floor().Seconds(),
		overFloor:    time.Since(began).Seconds() / t.floor().Seconds(),
		cpuPerClient: 1000 * (after.CPU - before.CPU).Seconds() / float64(t.clients),
		requestsEach: float64(clients.Requests) / float64(t.clients),
		errorsSeen:   float64(clients.Errors),
		failed:       float64(target.Stats().Failed),
		leftBehind:   float64(t.clients - clients.Recovered),
	}, nil
}

// redeploy restarts the upstream without its storage.
func (t *trial) redeploy(context.Context) (*sim.Electric, error) {
	return t.electric, t.server.Restart(outage, sim.StorageLost)
}

// switchOver starts an instance with storage of its own, and has the command move the
// gate there.
func (t *trial) switchOver(ctx context.Context) (*sim.Electric, error) {
	target := t.electric.Sibling()
	server, err := sim.Listen(target)
	if err != nil {
		return nil, err
	}
	t.cleanup = slices.Insert(t.cleanup, 0, server.Close)
	command := exec.CommandContext(ctx, t.Binary, "switch", "--to", server.URL)
	command.Env = gatetest.Environ("ADMIN_ADDR=" + strings.TrimPrefix(t.gate.Gate.AdminURL, "http://"))
	t.background.Go(func() error {
		if out, err := command.CombinedOutput(); err != nil {
			return fmt.Errorf("gatekeeper switch: %w: %s", err, out)
		}
		return nil
	})
	return target, nil
}

// saveProfiles records the CPU for most of the event, and then the heap.
func (t *trial) saveProfiles(ctx context.Context) error {
	seconds := int(min(t.floor()*4/5, gatetest.Patience/2).Seconds())
	for _, p := range []struct{ kind, path string }{{"cpu", fmt.Sprint("profile?seconds=", seconds)}, {"heap", "heap"}} {
		profile, err := t.gate.Gate.Admin(ctx, http.MethodGet, "/debug/pprof/"+p.path, "")
		if err != nil {
			return err
		}
		file := filepath.Join(os.TempDir(), "gatekeeper-"+t.name+"."+p.kind)
		if err := os.WriteFile(file, profile, 0o600); err != nil {
			return err
		}
		fmt.Fprintln(os.Stderr, "saved", file)
	}
	return nil
}
