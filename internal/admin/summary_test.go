package admin

import (
	"testing"
	"time"
)

func TestSummaryTellsTheMostPressingThing(t *testing.T) {
	for _, tt := range []struct {
		edit            func(*Status)
		level, headline string
	}{
		{func(s *Status) { s.SharedPolls = 2000 },
			"ok", "All clear: serving 2,400 requests, with no queue."},
		{func(s *Status) { s.LastMinute = LastMinute{Refused: 9, Reasons: map[string]int{"quarantined": 9}} },
			"ok", "All clear: serving 400 requests, with no queue."},
		{func(s *Status) { s.LastMinute.Refused = 1 },
			"notice", "Keeping up now, after refusing 1 request in the last minute."},
		{func(s *Status) { s.Upstream, s.Recovery, s.Classes[0].Waiting = "down", &Recovery{}, 1600 },
			"critical", "The upstream has been down for 3 min: holding 1,600 requests until it is back."},
		{func(s *Status) { s.Upstream = "read-only" },
			"warning", "The upstream has been read-only for 3 min: it serves the shapes it has, and creates none."},
		{func(s *Status) {
			s.Recovery, s.Classes[0].Waiting, s.Classes[0].Returning = &Recovery{AfterEpoch: true, SecondsLeft: 14.2}, 900, 40
		}, "notice", "Recovering from an upstream restart: 940 requests to go, over in about 14 s."},
		{func(s *Status) { s.Classes[1].Limit, s.Classes[1].Waiting = 400, 25 },
			"warning", "The existing limit of 400 is reached, with 25 requests waiting or due back."},
		{func(s *Status) { s.DryRun, s.LastMinute.WouldWait = true, 70 },
			"notice", "Dry run: in the last minute 70 requests would have waited, and 0 would have been refused."},
		{func(s *Status) { s.DryRun, s.Upstream = true, "down" },
			"critical", "The upstream has been down for 3 min, and a dry run holds no request."},
		{func(s *Status) { s.Draining, s.Paused = true, true },
			"notice", "Shutting down, with 400 requests still to finish."},
	} {
		now := time.Now()
		s := Status{Time: now, Upstream: "up", UpstreamSince: now.Add(-3 * time.Minute), Classes: []Class{
			{Class: "initial", Limit: 300}, {Class: "existing", Limit: 10_000, InUse: 400}, {Class: "subset", Limit: 64},
		}}
		tt.edit(&s)
		if got := summarize(s); got.Level != tt.level || got.Headline != tt.headline {
			t.Errorf("got  %s: %s\nwant %s: %s", got.Level, got.Headline, tt.level, tt.headline)
		}
	}
}
