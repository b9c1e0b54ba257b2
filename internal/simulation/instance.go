package simulation

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

// takeover is how long an instance on shared storage needs to become active once
// the other has stopped.
const takeover = 2 * time.Second

// An instance is a port, and the latest Electric to have served it.
type instance struct {
	addr     string
	electric *sim.Electric
	server   *sim.Server // nil while it is stopped
}

// start is a new deployment: with storage of its own, it has no shape.
func (s *Simulation) start(in *instance) error {
	var electric *sim.Electric
	switch running := slices.IndexFunc(s.instances, func(in *instance) bool { return in.server != nil }); {
	case s.opts.SharedStorage && running >= 0:
		electric = s.instances[running].electric.Successor(takeover)
	case s.opts.SharedStorage && in.electric != nil:
		electric = in.electric.Successor(takeover)
	default:
		electric = sim.New(sim.Options{Pool: s.opts.Pool, Database: s.writer.db, SnapshotOf: func(shape sim.Shape) sim.Snapshot {
			s.writer.include(shape.Table)
			return sim.Snapshot{Time: s.opts.Snapshot}
		}})
	}
	server, err := sim.Serve(electric, sim.ServerOptions{Addr: in.addr})
	if err != nil {
		electric.Stop()
		return err
	}
	in.electric, in.server, in.addr = electric, server, strings.TrimPrefix(server.URL, "http://")
	return nil
}

func (in *instance) stop() {
	if in.server != nil {
		in.server.Close()
		in.server = nil
	}
}

// obey carries out "stop N" or "start N", and returns what to tell the user.
func (s *Simulation) obey(line string) string {
	verb, number, _ := strings.Cut(strings.ToLower(strings.Join(strings.Fields(line), " ")), " ")
	n, _ := strconv.Atoi(number) // 0 if it is no number
	if verb != "stop" && verb != "start" || n < 1 || n > len(s.instances) {
		return s.commandHelp()
	}
	switch in := s.instances[n-1]; {
	case verb == "stop":
		in.stop()
		return fmt.Sprintf("Instance %d is stopped.", n)
	case in.server == nil:
		if err := s.start(in); err != nil {
			return fmt.Sprintf("Instance %d did not start: %v", n, err)
		}
	}
	return fmt.Sprintf("Instance %d is running.", n)
}

func (s *Simulation) commandHelp() string {
	return fmt.Sprintf(`Type "stop 1" or "start %d" to stop or start an instance, and Ctrl-C to end.`, len(s.instances))
}

// readLines sends the lines of r until r or ctx ends. Nobody waits for its
// goroutine, because a read of a terminal cannot be interrupted.
func readLines(ctx context.Context, r io.Reader) <-chan string {
	lines := make(chan string)
	go func() {
		for scanner := bufio.NewScanner(r); scanner.Scan(); {
			select {
			case lines <- scanner.Text():
			case <-ctx.Done():
				return
			}
		}
	}()
	return lines
}
