// Package simulation is the simulate command: instances of the simulated Electric
// on loopback ports, a database that is written to, and clients that go through a
// gate in another process.
package simulation

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/url"
	"sync"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/pause"
	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// clientTables is how many tables the clients' shapes are spread over.
const clientTables = 10

// Options configures a [Simulation]. No field has a default.
type Options struct {
	Port          int // of the first instance; 0 for free ports
	Instances     int
	SharedStorage bool
	Snapshot      time.Duration
	Pool          int
	WriteEvery    time.Duration // 0 for never
	Clients       int
	Gate          *url.URL // where the clients connect
	Out           io.Writer
}

// A Simulation is a set of running instances.
type Simulation struct {
	opts      Options
	instances []*instance
	writer    *writer
	crowd     *sim.Crowd
	totals    totals
}

// Start opens the instances' ports, until [Simulation.Close].
func Start(opts Options) (*Simulation, error) {
	s := &Simulation{opts: opts, writer: &writer{db: sim.NewDatabase(sim.DatabaseOptions{})}}
	s.crowd = sim.NewCrowd(sim.CrowdOptions{URL: opts.Gate.String(), KeepRows: true}, nil)
	for i := range opts.Instances {
		in := &instance{addr: "127.0.0.1:0"}
		if opts.Port != 0 {
			in.addr = fmt.Sprint("127.0.0.1:", opts.Port+i)
		}
		if err := s.start(in); err != nil {
			s.Close()
			return nil, err
		}
		s.instances = append(s.instances, in)
	}
	return s, nil
}

// Run writes to the database, runs the clients, obeys the commands that it reads
// and reports what happens, until ctx ends.
func (s *Simulation) Run(ctx context.Context, commands io.Reader) {
	s.introduce()
	var tasks sync.WaitGroup
	defer tasks.Wait()
	if s.opts.WriteEvery > 0 {
		tasks.Go(func() { s.writer.run(ctx, s.opts.WriteEvery) })
	}
	if s.opts.Clients > 0 {
		tasks.Go(func() { s.addClients(ctx) })
	}

	lines := readLines(ctx, commands)
	reports := time.NewTicker(time.Second)
	defer reports.Stop()
	for {
		select {
		case line := <-lines:
			fmt.Fprintln(s.opts.Out, s.obey(line))
		case <-reports.C:
			s.report()
		case <-ctx.Done():
			return
		}
	}
}

// Close ends the clients and the instances.
func (s *Simulation) Close() {
	s.crowd.Close()
	for _, in := range s.instances {
		in.stop()
	}
}

// addClients waits for the gate first, so that no error of theirs comes from
// the order in which the two programs were started.
func (s *Simulation) addClients(ctx context.Context) {
	for {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(s.opts.Gate.Hostname(), cmp.Or(s.opts.Gate.Port(), "80")))
		if err == nil {
			conn.Close()
			break
		}
		if pause.For(ctx, 200*time.Millisecond) != nil {
			return
		}
	}
	tables := sim.Tables(clientTables)
	for i := range s.opts.Clients {
		s.crowd.Add(sim.Client{Shape: sim.Shape{Table: tables[i%len(tables)], Where: fmt.Sprint("owner = ", i)}})
	}
}
