package diagnosis

import (
	"testing"
	"time"

	"github.com/gatekeeper/gatekeeper/internal/cutover"
	"github.com/gatekeeper/gatekeeper/middleware"
)

// inPhase is a switch whose summary is its phase.
func inPhase(phase middleware.SwitchPhase, ended time.Time) *cutover.Status {
	return &cutover.Status{Progress: cutover.Progress{Phase: phase}, Summary: string(phase), Ended: ended}
}

func TestSummaryTellsTheMostPressingThing(t *testing.T) {
	for _, tt := range []struct {
		edit     func(*Report)
		level    Level
		headline string
	}{
		{func(s *Report) { s.SharedPolls = 2000 },
			"ok", "All clear: serving 2,400 requests, with no queue."},
		{func(s *Report) { s.LastMinute = LastMinute{Refused: 9, Reasons: map[string]int{"quarantined": 9}} },
			"ok", "All clear: serving 400 requests, with no queue."},
		{func(s *Report) { s.LastMinute.Refused = 1 },
			"notice", "Keeping up now, after refusing 1 request in the last minute."},
		{func(s *Report) { s.Upstream, s.Recovery, s.Classes[0].Waiting = "down", &Recovery{}, 1600 },
			"critical", "The upstream has been down for 3 min: holding 1,600 requests until it is back."},
		{func(s *Report) { s.Upstream = "read-only" },
			"warning", "The upstream has been read-only for 3 min: it serves the shapes it has, and creates none."},
		{func(s *Report) {
			s.Recovery, s.Classes[0].Waiting, s.Classes[0].Returning = &Recovery{AfterEpoch: true, SecondsLeft: 14.2}, 900, 40
		}, "notice", "Recovering from an upstream restart: 940 requests to go, over in about 14 s."},
		{func(s *Report) { s.Classes[1].Limit, s.Classes[1].Waiting = 400, 25 },
			"warning", "The existing limit of 400 is reached, with 25 requests waiting or due back."},
		{func(s *Report) { s.DryRun, s.LastMinute.WouldWait = true, 70 },
			"notice", "Dry run: in the last minute 70 requests would have waited, and 0 would have been refused."},
		{func(s *Report) { s.DryRun, s.Upstream = true, "down" },
			"critical", "The upstream has been down for 3 min, and a dry run holds no request."},
		{func(s *Report) { s.DryRun, s.Paused = true, true },
			"warning", "Paused, but a dry run holds no request."},
		{func(s *Report) { s.Upstream, s.Paused = "down", true },
			"critical", "The upstream has been down for 3 min: holding 0 requests until it is back."},
		{func(s *Report) { s.Doubted, s.Checks = 9000, 64 },
			"notice", "Checking whether the upstream still has 9,000 shapes."},
		{func(s *Report) { s.Recovery, s.Switch = &Recovery{}, inPhase(middleware.SwitchWarming, s.Time) },
			"notice", "warming"},
		{func(s *Report) { s.Switch = inPhase(middleware.SwitchFailed, s.Time) },
			"warning", "failed"},
		{func(s *Report) { s.Switch = inPhase(middleware.SwitchFailed, s.Time.Add(-time.Hour)) },
			"ok", "All clear: serving 400 requests, with no queue."},
		{func(s *Report) { s.Draining, s.Paused = true, true },
			"notice", "Shutting down, with 400 requests still to finish."},
	} {
		now := time.Now()
		s := Report{Time: now, Upstream: "up", UpstreamSince: now.Add(-3 * time.Minute), Classes: []Class{
			{Class: "initial", Limit: 300}, {Class: "existing", Limit: 10_000, InUse: 400}, {Class: "subset", Limit: 64},
		}}
		tt.edit(&s)
		if got := diagnose(&s)[0]; got.Level != tt.level || got.Headline != tt.headline {
			t.Errorf("got  %s: %s\nwant %s: %s", got.Level, got.Headline, tt.level, tt.headline)
		}
	}
}
