package e2e

import (
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

func TestPollsOfOneShapeShareOneRequestAndOnePermit(t *testing.T) {
	const clients = 5000
	s := newStack(t, sim.Options{})
	shape := s.electric.Seed("todos")[0]
	polls := s.rushFor(clients, resume(shape)+"&live=true")
	s.awaitMetric(clients-1, "gatekeeper_collapse_followers")
	s.awaitParked(1)
	expect(t, "permits in use", s.metric("gatekeeper_permits_in_use"), 1)

	s.electric.Change("todos")
	answers := polls()
	expectStatus(t, "polls", http.StatusOK, answers...)
	stats := s.electric.Stats()
	expect(t, "upstream requests, but for the probe", stats.Requests-stats.Probes, 1)
	expect(t, "probes", stats.Probes, 1)
	want := newUser(t, s.server.URL, "").get(resume(shape) + "&live=true").body
	if i := slices.IndexFunc(answers, func(a answer) bool { return a.body != want }); i >= 0 || !strings.Contains(want, "insert") {
		t.Errorf("client %d did not get the change, which is %q", i, want)
	}
}

func TestNobodyIsGivenTheOldHandleAfterARotation(t *testing.T) {
	const clients, rotations = 100, 10
	s := newStack(t, sim.Options{})
	watcher := handleWatcher{t, &http.Transport{MaxIdleConnsPerHost: math.MaxInt}}
	crowd := s.crowdThrough(watcher, slices.Repeat(s.electric.Seed("todos"), clients))

	for round := range rotations {
		s.awaitMetric(clients-1, "gatekeeper_collapse_followers")
		s.awaitParked(1)
		crowd.Mark()
		if round%2 == 0 {
			s.electric.Rotate("todos") // its 409 names the new handle
		} else {
			s.electric.Drop("todos") // its 409 names none
		}
		s.awaitRecovered(crowd, clients)
		expect(t, "409s", crowd.Stats().Refetches, clients)
		expect(t, "errors seen by clients", crowd.Stats().Errors, 0)
	}
	expect(t, "snapshots", s.electric.Stats().Started, rotations)
	expect(t, "epoch", s.status().Epoch, 0)
}

// A handleWatcher fails the test if a client is answered with the handle that it
// has been told to drop.
type handleWatcher struct {
	t *testing.T
	*http.Transport
}

func (w handleWatcher) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := w.Transport.RoundTrip(r)
	if expired := r.URL.Query().Get("expired_handle"); err == nil && expired != "" && resp.Header.Get("Electric-Handle") == expired {
		w.t.Errorf("%s got %d with its expired handle", r.URL, resp.StatusCode)
	}
	return resp, err
}
