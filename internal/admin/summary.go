package admin

import (
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// Summary says in one sentence what is happening and when it will be over, and
// in a second what to do about it.
type Summary struct {
	Level    string `json:"level"` // ok, notice, warning or critical
	Headline string `json:"headline"`
	Advice   string `json:"advice"`
}

// summarize tells of the most pressing thing in s.
func summarize(s Status) Summary {
	var inUse, waiting int
	for _, c := range s.Classes {
		inUse += c.InUse
		waiting += c.Waiting
	}
	refused := s.LastMinute.Refused - s.LastMinute.Reasons[middleware.Quarantined.String()]
	outage := Span(s.Time.Sub(s.UpstreamSince))

	switch full, isFull := saturated(s); {
	case s.Draining:
		return Summary{"notice",
			fmt.Sprintf("Shutting down, with %s still to finish.", count(inUse, "request")),
			"/readyz fails, so that clients move to another replica."}
	case s.DryRun && s.Upstream == protocol.Down.String():
		return Summary{"critical",
			fmt.Sprintf("The upstream has been down for %s, and a dry run holds no request.", outage),
			"Clients get errors until it is back, and will then reach it all at once."}
	case s.DryRun:
		return Summary{"notice",
			fmt.Sprintf("Dry run: in the last minute %s would have waited, and %s would have been refused.",
				count(s.LastMinute.WouldWait, "request"), Number(s.LastMinute.Refused)),
			"All traffic passes untouched. The upstream is not protected until DRY_RUN is off."}
	case s.Paused:
		return Summary{"warning",
			fmt.Sprintf("Paused: holding %s until you resume.", count(waiting, "request")),
			fmt.Sprintf("A request that has waited %v is told to come back. Those already admitted carry on.", s.Limits.MaxWait)}
	case s.Upstream == protocol.Down.String():
		return Summary{"critical",
			fmt.Sprintf("The upstream has been down for %s: holding %s until it is back.", outage, count(waiting, "request")),
			"The gate keeps checking, and will pace the recovery by itself. If this is no deploy, look at the upstream."}
	case s.Upstream == protocol.ReadOnly.String():
		return Summary{"warning",
			fmt.Sprintf("The upstream has been read-only for %s: it serves the shapes it has, and creates none.", outage),
			"This is usual in a rolling deploy, until the old instance lets go of the database."}
	case s.Recovery != nil:
		return summarizeRecovery(s)
	case isFull:
		return Summary{"warning",
			fmt.Sprintf("The %s limit of %s is reached, with %s waiting or due back.", full.Class, Number(full.Limit),
				count(full.Waiting+full.Returning, "request")),
			"This lasts until demand falls. Raise the limit if the upstream has room, or look among the oldest permits for stuck ones."}
	case s.Fleet != nil && !s.Fleet.Connected:
		return Summary{"warning",
			fmt.Sprintf("The fleet has had no database for %s: serving on a conservative share until it is back.", Span(s.Time.Sub(s.Fleet.Since))),
			"The gate rejoins by itself. Until then, a recovery would be slower than usual."}
	case refused > 0:
		return Summary{"notice",
			fmt.Sprintf("Keeping up now, after refusing %s in the last minute.", count(refused, "request")),
			"Each was told when to come back."}
	case inUse == 0:
		return Summary{"ok", "All clear: no request is in flight.",
			fmt.Sprintf("The gate has seen no fault in the upstream, and knows of %s there.", count(s.Shapes, "shape"))}
	default:
		return Summary{"ok",
			fmt.Sprintf("All clear: serving %s, with no queue.", count(inUse+s.SharedPolls, "request")),
			fmt.Sprintf("The upstream is up, and known to have %s.", count(s.Shapes, "shape"))}
	}
}

func summarizeRecovery(s Status) Summary {
	r, initial := s.Recovery, s.Classes[admission.Initial]
	subject := "New shapes are queueing"
	if r.AfterEpoch {
		subject = "Recovering after a new epoch"
		if s.EpochCause != "operator" {
			subject = "Recovering from an upstream restart"
		}
	}
	queue := count(initial.Waiting+initial.Returning, "request") + " to go"
	switch {
	case initial.Waiting+initial.Returning == 0:
		return Summary{"notice", subject + ": the queue has just emptied.", "Waiting a moment for late clients."}
	case r.SecondsLeft == 0 && min(s.Time.Sub(r.Started), s.Time.Sub(s.UpstreamSince)) < stuckAfter:
		return Summary{"notice", fmt.Sprintf("%s: %s, with no estimate yet.", subject, queue),
			"The first creations will tell how long it takes."}
	case r.SecondsLeft == 0:
		return Summary{"warning", fmt.Sprintf("%s: %s, and not moving.", subject, queue),
			fmt.Sprintf("No creation has finished for %s or more. Look at the database, and at the oldest initial permits.", Span(stuckAfter))}
	default:
		return Summary{"notice", fmt.Sprintf("%s: %s, over in about %s.", subject, queue, Span(max(time.Second, duration(r.SecondsLeft)))),
			fmt.Sprintf("Nothing to do. The gate admits %s at a time, and reads of ready shapes do not wait for them.",
				count(min(initial.AdaptiveLimit, initial.Limit), "creation"))}
	}
}

// saturated returns a class that has a queue because all its permits are taken.
func saturated(s Status) (Class, bool) {
	for _, c := range s.Classes {
		if c.InUse >= c.Limit && c.Waiting+c.Returning > 0 {
			return c, true
		}
	}
	return Class{}, false
}

func duration(seconds float64) time.Duration {
	return time.Duration(min(seconds, math.MaxInt32) * float64(time.Second))
}

// Number writes n for people: "12,500".
func Number(n int) string { return humanize.Comma(int64(n)) }

// Span writes d for people, as coarsely as they would say it: "45 s", "3 min".
func Span(d time.Duration) string {
	switch {
	case d < 100*time.Second:
		return fmt.Sprintf("%.0f s", max(0, d).Seconds())
	case d < 100*time.Minute:
		return fmt.Sprintf("%.0f min", d.Minutes())
	default:
		return fmt.Sprintf("%.0f h", d.Hours())
	}
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Number(n) + " " + noun
}
