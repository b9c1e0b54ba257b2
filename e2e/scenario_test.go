package e2e

import (
	"errors"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
	"github.com/gatekeeper/gatekeeper/internal/testkit/gatetest"
)

// keptAnswerLife is longer than the second for which the gate may give an answer again
// without asking the upstream.
const keptAnswerLife = 1500 * time.Millisecond

// serveElectric serves front, which stands before e, until the test ends.
func serveElectric(t *testing.T, e *sim.Electric, front http.Handler) *sim.Server {
	t.Helper()
	server, err := sim.Serve(front, sim.ServerOptions{})
	must(t, err)
	t.Cleanup(e.Stop)
	t.Cleanup(server.Close)
	return server
}

// order gives the gate an operator's order, such as "pause".
func (s *stack) order(action string) {
	s.t.Helper()
	_, err := s.gate.Admin(s.t.Context(), http.MethodPost, "/api/"+action, "")
	must(s.t, err)
}

// replaceGate sends old SIGTERM, and calls draining once it has begun to end its streams.
// When it has exited, a new gate takes its port.
func replaceGate(t *testing.T, old *gatetest.Gate, draining func(), upstream string, settings ...string) {
	t.Helper()
	must(t, old.Signal(syscall.SIGTERM))
	gatetest.Eventually(t, func() error {
		// The status says "draining" during the delay already. An error means that the gate has gone.
		if metrics, err := old.Metrics(t.Context()); err == nil && metrics.Sum("gatekeeper_draining") == 0 {
			return errors.New("the gate does not drain")
		}
		return nil
	})
	draining()
	must(t, old.Wait(patience(t)))
	newGate(t, upstream, "", append(settings, "LISTEN_ADDR="+strings.TrimPrefix(old.URL, "http://"))...)
}

func expectSooner(t *testing.T, what string, start time.Time, limit time.Duration) {
	t.Helper()
	took := time.Since(start)
	t.Logf("%s took %v", what, took)
	if took >= limit {
		t.Errorf("%s took %v, want less than %v", what, took, limit)
	}
}
