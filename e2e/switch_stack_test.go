package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
	"github.com/gatekeeper/gatekeeper/internal/testkit/pgtest"
)

const switchSecret = "open-sesame"

// A switchStack is gates behind a balancer, before two instances of Electric.
type switchStack struct {
	t           *testing.T
	blue, green *switchInstance
	url         string // the balancer's
	settings    []string
	shapes      int // that clients follow

	mu    sync.Mutex
	gates []*gatetest.Gate
}

type switchInstance struct {
	*sim.Electric
	server *sim.Server
}

func newSwitchInstance(t *testing.T, e *sim.Electric) *switchInstance {
	server, err := sim.Listen(e)
	must(t, err)
	t.Cleanup(server.Close)
	return &switchInstance{e, server}
}

// newSwitchStack starts so many gates on blue. Several are a fleet.
func newSwitchStack(t *testing.T, gates int, settings ...string) *switchStack {
	s := &switchStack{t: t}
	s.blue = newSwitchInstance(t, sim.New(sim.Options{Secret: switchSecret, Snapshot: sim.Snapshot{Time: 20 * time.Millisecond}}))
	s.green = newSwitchInstance(t, s.blue.Sibling())
	s.settings = append([]string{"UPSTREAM_URL=" + s.blue.server.URL, "ADMIN_TOKEN=" + switchToken}, settings...)
	if gates > 1 {
		s.settings = append(s.settings, "FLEET=test", "STATE_URL="+pgtest.New(t).URL())
	}
	for range gates {
		s.gates = append(s.gates, gatetest.New(t, s.settings...))
	}

	transport := &http.Transport{MaxIdleConnsPerHost: 1000}
	balancer := httptest.NewServer(&httputil.ReverseProxy{
		Transport: transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", strings.TrimPrefix(s.gate(rand.N(gates)).URL, "http://")
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	})
	t.Cleanup(func() {
		balancer.CloseClientConnections()
		balancer.Close()
		transport.CloseIdleConnections()
	})
	s.url = balancer.URL
	return s
}

const switchToken = "a-token-for-the-switch-tests"

func (s *switchStack) gate(i int) *gatetest.Gate {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.gates[i]
}

// crash kills a gate, and starts another in its place.
func (s *switchStack) crash(i int, settings ...string) {
	s.gate(i).Kill()
	gate := gatetest.New(s.t, slices.Concat(s.settings, settings)...)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gates[i] = gate
}

// follow parks a client on each of so many of blue's shapes.
func (s *switchStack) follow(shapes int) *sim.Crowd {
	crowd := sim.NewCrowd(sim.CrowdOptions{URL: s.url, Secret: switchSecret, KeepRows: true}, s.blue.SeedShapes(sim.Shapes("todos", shapes)...))
	s.t.Cleanup(crowd.Close)
	s.shapes = shapes
	must(s.t, s.blue.Await(patience(s.t), func(stats sim.Stats) bool { return stats.Parked == shapes }))
	return crowd
}

// expectOn makes sure that every client hears of a write through one instance.
func (s *switchStack) expectOn(on *switchInstance, crowd *sim.Crowd, refetches int) {
	s.t.Helper()
	on.Change("todos")
	gatetest.Eventually(s.t, func() error {
		for _, c := range crowd.Clients() {
			if !slices.Equal(c.Rows, on.Rows(c.Shape)) {
				return fmt.Errorf("a client has %+v, want the rows %v", c, on.Rows(c.Shape))
			}
		}
		if stats := on.Stats(); stats.Parked < s.shapes {
			return fmt.Errorf("the instance has %+v, want %d polls", stats, s.shapes)
		}
		return nil
	})
	stats := crowd.Stats()
	expect(s.t, "refetches", stats.Refetches, refetches*stats.Clients)
	expect(s.t, "clients that gave up or met an expired handle", stats.Fatal+stats.Stale, 0)
}

// A switchCommand is a running "gatekeeper switch".
type switchCommand struct {
	*exec.Cmd
	t   *testing.T
	out bytes.Buffer
}

func (s *switchStack) command(args ...string) *switchCommand {
	c := &switchCommand{Cmd: exec.CommandContext(patience(s.t), gatetest.Binary(s.t), append([]string{"switch"}, args...)...), t: s.t}
	c.Env = gatetest.Environ("ADMIN_ADDR="+s.gate(0).AdminURL, "ADMIN_TOKEN="+switchToken)
	c.Stdout, c.Stderr = &c.out, &c.out
	must(s.t, c.Start())
	return c
}

func (s *switchStack) to(target *switchInstance) *switchCommand {
	return s.command("--to", target.server.URL)
}

// ends waits for the command's exit code, and for these words in its output.
func (c *switchCommand) ends(code int, words ...string) string {
	c.t.Helper()
	_ = c.Wait() // the code says it
	out := c.out.String()
	missing := slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(out, w) })
	if c.ProcessState.ExitCode() != code || missing || strings.Contains(out, switchSecret) {
		c.t.Fatalf("%v ended with %v, want %d and the words %q:\n%s", c.Args[1:], c.ProcessState, code, words, out)
	}
	return out
}

// awaitPhase waits until a gate's switch is in this phase, and returns its upstream.
func (s *switchStack) awaitPhase(gate int, phase string) (upstream string) {
	s.t.Helper()
	gatetest.Eventually(s.t, func() error {
		var status struct{ Phase, Upstream string }
		body, err := s.gate(gate).Admin(s.t.Context(), http.MethodGet, "/api/switch", "")
		if err == nil {
			err = json.Unmarshal(body, &status)
		}
		if upstream = status.Upstream; err == nil && status.Phase != phase {
			err = fmt.Errorf("the switch is at %s, want %s", body, phase)
		}
		return err
	})
	return upstream
}
