package e2e

import (
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/sim"
)

const readersPerStream = 5

func TestDurableStreamsReadersOutliveAnothersMishap(t *testing.T) {
	t.Parallel()
	for name, shared := range map[string]bool{"apart": false, "shared": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			mishaps := map[string]sim.Mishap{"/stalled": sim.StalledBody, "/cut": sim.CutBody, "/unframed": sim.UnframedCut}
			if !shared {
				mishaps["/lost"] = sim.LostPoll
			}
			relay := &faultyRelay{Public: shared}
			for _, s := range strikeStreams(t, relay, mishaps) {
				s.awaitAllBut(1)
				s.append("fourth;")
				s.awaitAllBut(1)
				expectWithin(t, "readers of "+s.path+" that saw an error", s.troubled(), 0, 1)
				if mishaps[s.path] == sim.CutBody {
					s.awaitAllBut(0) // A reader that can see a cut asks again.
				}
			}
			expect(t, "mishaps that did not strike", relay.pending(), 0)
		})
	}
}

// The gate calls a shared poll off after 37.5 s. The poll is lost before the call of
// Parallel, so that this time passes while other tests run.
func TestDurableStreamsReadersOutliveALostSharedPoll(t *testing.T) {
	relay := &faultyRelay{Public: true}
	s := strikeStreams(t, relay, map[string]sim.Mishap{"/lost": sim.LostPoll})[0]
	t.Parallel()

	s.awaitAllBut(0)
	expect(t, "readers that saw an error", s.troubled(), 0)
	expect(t, "mishaps that did not strike", relay.pending(), 0)
}

// strikeStreams makes a stream for each path, whose readers poll through a gate and the
// relay. Once all of them wait, it appends to each, and the path's mishap hits one answer.
func strikeStreams(t *testing.T, relay *faultyRelay, mishaps map[string]sim.Mishap) (streams []*durableStream) {
	t.Helper()
	server := serveStreams(t, 30*time.Second)
	u, gate := newGate(t, relay.serve(t, server), "", "PROTOCOL=durable-streams")
	for path := range mishaps {
		s := newDurableStream(t, server, path)
		s.join(gate.URL, readersPerStream, (*streamReader).poll)
		s.awaitAllBut(0)
		s.append("second;") // The gate shares polls only after it has seen one that is public.
		s.awaitAllBut(0)
		streams = append(streams, s)
	}
	awaitHeld(t, gate, readersPerStream*len(streams))
	followers := 0
	if relay.Public {
		followers = (readersPerStream - 1) * len(streams)
	}
	(&stack{user: u, gate: gate}).awaitMetric(followers, "gatekeeper_collapse_followers")

	for _, s := range streams {
		relay.strike(s.path, mishaps[s.path])
		s.append("third;")
	}
	return streams
}
