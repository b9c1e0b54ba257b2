package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"syscall"
	"testing"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

// A stack is a gate in front of a simulated Electric.
type stack struct {
	*user
	gate     *gatetest.Gate
	electric *sim.Electric
	server   *sim.Server // nil behind a balancer
}

func newStack(t *testing.T, opts sim.Options, settings ...string) *stack {
	t.Helper()
	s := &stack{electric: sim.New(opts)}
	var err error
	s.server, err = sim.Listen(s.electric)
	must(t, err)
	t.Cleanup(s.server.Close)
	s.user, s.gate = newGate(t, s.server.URL, opts.Secret, settings...)
	return s
}

// newBalancedStack puts a load balancer between the two, so that the gate's
// connections outlive Electric.
func newBalancedStack(t *testing.T, opts sim.Options, settings ...string) *stack {
	t.Helper()
	s := &stack{electric: sim.New(opts)}
	server := httptest.NewServer(sim.NewBalancer(s.electric))
	t.Cleanup(server.Close)
	t.Cleanup(s.electric.Stop)
	s.user, s.gate = newGate(t, server.URL, opts.Secret, settings...)
	return s
}

// newGate starts a gate, and a user of it. Whatever the test does, the gate must
// end it with every permit returned.
func newGate(t *testing.T, upstream, secret string, settings ...string) (*user, *gatetest.Gate) {
	t.Helper()
	var files syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files))
	if files.Cur < 8000 {
		gatetest.Missing(t, "a limit of 8,000 open files (ulimit -n)")
	}
	gate := gatetest.New(t, append([]string{"UPSTREAM_URL=" + upstream}, settings...)...)
	t.Cleanup(func() {
		if !t.Failed() {
			gatetest.Eventually(t, func() error { return gate.Idle(context.Background()) })
		}
	})
	return newUser(t, gate.URL, secret), gate
}

// crowd starts clients that follow their shapes through the gate until the test
// ends. None of them may give up.
func (s *stack) crowd(clients []sim.Client) *sim.Crowd { return s.crowdThrough(nil, clients) }

func (s *stack) crowdThrough(transport http.RoundTripper, clients []sim.Client) *sim.Crowd {
	crowd := sim.NewCrowd(sim.CrowdOptions{URL: s.gate.URL, Secret: s.secret, Transport: transport}, clients)
	s.t.Cleanup(func() {
		crowd.Close()
		if stats := crowd.Stats(); stats.Fatal > 0 {
			s.t.Errorf("%d clients gave up, the last because %v", stats.Fatal, stats.LastFatal)
		}
	})
	return crowd
}

// liveCrowd seeds a shape for each table, and returns once a client of each is
// parked. All counting starts from there.
func (s *stack) liveCrowd(tables []string) *sim.Crowd {
	s.t.Helper()
	crowd := s.crowd(s.electric.Seed(tables...))
	s.awaitParked(len(tables))
	s.electric.ResetStats()
	crowd.Mark()
	return crowd
}

func (s *stack) awaitParked(n int) {
	s.t.Helper()
	must(s.t, s.electric.Await(patience(s.t), func(stats sim.Stats) bool { return stats.Parked == n }))
}

func (s *stack) awaitRecovered(crowd *sim.Crowd, n int) {
	s.t.Helper()
	must(s.t, crowd.Await(patience(s.t), func(stats sim.CrowdStats) bool { return stats.Recovered+stats.Fatal >= n }))
}

func (s *stack) status() gatetest.Status {
	s.t.Helper()
	status, err := s.gate.Status(s.t.Context())
	must(s.t, err)
	return status
}

func (s *stack) metric(name string, labels ...string) int {
	s.t.Helper()
	return metric(s.t, s.gate, name, labels...)
}

func (s *stack) awaitMetric(want int, name string, labels ...string) {
	s.t.Helper()
	gatetest.Eventually(s.t, func() error {
		if got := s.metric(name, labels...); got != want {
			return fmt.Errorf("%s%q = %d, want %d", name, labels, got, want)
		}
		return nil
	})
}

func metric(t *testing.T, gate *gatetest.Gate, name string, labels ...string) int {
	t.Helper()
	metrics, err := gate.Metrics(t.Context())
	must(t, err)
	return int(metrics.Sum(name, labels...))
}

// patience bounds a wait for something that is sure to happen.
func patience(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), gatetest.Patience)
	t.Cleanup(cancel)
	return ctx
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func expectWithin(t *testing.T, what string, got, least, most int) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s: got %d, want %d to %d", what, got, least, most)
	}
}
