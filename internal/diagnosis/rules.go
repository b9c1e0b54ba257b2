package diagnosis

import (
	"fmt"
	"time"

	"github.com/gatekeeper/gatekeeper/admission"
	"github.com/gatekeeper/gatekeeper/internal/words"
	"github.com/gatekeeper/gatekeeper/middleware"
	"github.com/gatekeeper/gatekeeper/protocol"
)

// rules are all that can be found, the most pressing first. A rule that finds
// nothing returns no headline. docs/operations.md lists them.
var rules = []struct {
	code  Code
	level Level
	find  func(*Report) (headline, advice string)
}{
	{"draining", Notice, draining},
	{"upstream_down", Critical, upstreamDown},
	{"requests_failing", Critical, requestsFailing},
	{"upstream_frozen", Critical, upstreamFrozen},
	{"paused", Warning, paused},
	{"tables_failing", Warning, tablesFailing},
	{"tables_unanswered", Warning, tablesUnanswered},
	{"read_only", Warning, readOnly},
	{"queue_stuck", Warning, queueStuck},
	{"saturated", Warning, saturated},
	{"fleet_disconnected", Warning, fleetDisconnected},
	{"switch_failed", Warning, switchFailed},
	{"switching", Notice, switching},
	{"dry_run", Notice, dryRun},
	{"recovering", Notice, recovering},
	{"turned_away", Notice, turnedAway},
	{"checking", Notice, checking},
	{"tables_rejected", Notice, tablesRejected},
	{"switch_unsaved", Hint, switchUnsaved},
	{"untrusted_proxy", Hint, untrustedProxy},
	{"polls_apart", Hint, pollsApart},
}

func (r *Report) down() bool { return r.Upstream == protocol.Down.String() }

// holding reports whether the gate admits nothing, which explains any queue.
func (r *Report) holding() bool { return r.down() || r.Paused }

func (r *Report) ago(t time.Time) string { return words.Span(r.Time.Sub(t)) }

func requests(n int) string { return words.Count(n, "request") }

func draining(r *Report) (headline, advice string) {
	if !r.Draining {
		return "", ""
	}
	inUse, _ := r.Load()
	return fmt.Sprintf("Shutting down, with %s still to finish.", requests(inUse)),
		"/readyz fails, so that clients move to another replica."
}

func upstreamDown(r *Report) (headline, advice string) {
	switch _, waiting := r.Load(); {
	case !r.down():
		return "", ""
	case r.DryRun:
		return fmt.Sprintf("The upstream has been down for %s, and a dry run holds no request.", r.ago(r.UpstreamSince)),
			"Clients get errors until it is back, and will then reach it all at once."
	default:
		return fmt.Sprintf("The upstream has been down for %s: holding %s until it is back.", r.ago(r.UpstreamSince), requests(waiting)),
			"The gate keeps checking, and will pace the recovery by itself. If this is no deploy, look at the upstream, and at the URL that the gate has for it."
	}
}

func paused(r *Report) (headline, advice string) {
	switch _, waiting := r.Load(); {
	case !r.Paused:
		return "", ""
	case r.DryRun:
		return "Paused, but a dry run holds no request.", "All traffic still passes. The gate only counts the requests that a pause would hold."
	default:
		return fmt.Sprintf("Paused: holding %s until you resume.", requests(waiting)),
			fmt.Sprintf("A request that has waited %v is told to come back. Those already admitted carry on.", r.maxWait)
	}
}

func readOnly(r *Report) (headline, advice string) {
	if r.Upstream != protocol.ReadOnly.String() {
		return "", ""
	}
	return fmt.Sprintf("The upstream has been read-only for %s: it serves the shapes it has, and creates none.", r.ago(r.UpstreamSince)),
		"This is usual in a rolling deploy, until the old instance lets go of the database."
}

// saturated finds a class that has a queue because all its permits are taken. A
// queue of creations is a recovery instead.
func saturated(r *Report) (headline, advice string) {
	for _, c := range r.Classes[admission.Initial+1:] {
		if queued := c.Waiting + c.Returning; queued > 0 && c.InUse >= c.Limit-c.Limit/50 && !r.holding() {
			return fmt.Sprintf("The %s limit of %s is reached, with %s waiting or due back.", c.Class, words.Number(c.Limit), requests(queued)),
				"This lasts until demand falls. Raise the limit if the upstream has room, or look among the oldest permits for stuck ones."
		}
	}
	return "", ""
}

func fleetDisconnected(r *Report) (headline, advice string) {
	if r.Fleet == nil || r.Fleet.Connected {
		return "", ""
	}
	return fmt.Sprintf("The fleet has had no database for %s: serving on a conservative share until it is back.", r.ago(r.Fleet.Since)),
		"The gate rejoins by itself. Until then, a recovery would be slower than usual."
}

func dryRun(r *Report) (headline, advice string) {
	if !r.DryRun {
		return "", ""
	}
	return fmt.Sprintf("Dry run: in the last minute %s would have waited, and %s would have been refused.",
			requests(r.LastMinute.WouldWait), words.Number(r.LastMinute.Refused)),
		"All traffic passes untouched. The upstream is not protected until DRY_RUN is off."
}

// checking ignores shapes that stay doubted because nobody asks for them.
func checking(r *Report) (headline, advice string) {
	if r.Checks == 0 || r.Recovery != nil || r.holding() {
		return "", ""
	}
	return fmt.Sprintf("Checking whether the upstream still has %s.", words.Count(max(r.Doubted, r.Checks), "shape")),
		"Nothing to do. A shape that it has is served again after one round trip."
}

func untrustedProxy(r *Report) (headline, advice string) {
	if r.UntrustedProxy == "" {
		return "", ""
	}
	return fmt.Sprintf("Everybody behind the proxy at %s counts as one client.", r.UntrustedProxy),
		"If that proxy is yours, list it in TRUSTED_PROXIES. Until then the gate cannot be fair to its clients, and a quarantine would refuse them all."
}

// pollsApart leaves out a header that must keep polls apart, such as a
// credential, since there is nothing to do about it. The report still names it.
func pollsApart(r *Report) (headline, advice string) {
	if r.Sharing == nil || !r.Sharing.Apart.Ignorable {
		return "", ""
	}
	apart := r.Sharing.Apart
	return fmt.Sprintf("The header %s keeps %s from being shared.", apart.Header, words.Count(apart.Polls, "poll")),
		"If it cannot change the upstream's answer, add it to IGNORE_HEADERS."
}

// calm is the finding when no rule has one above a hint.
func calm(r *Report) Finding {
	if refused := r.LastMinute.Refused - r.LastMinute.Reasons[middleware.Quarantined.String()]; refused > 0 {
		return Finding{
			Code: "recent_refusals", Level: Notice,
			Headline: fmt.Sprintf("Keeping up now, after refusing %s in the last minute.", requests(refused)),
			Advice:   "Each was told when to come back.",
		}
	}
	f := Finding{
		Code: "clear", Level: OK,
		Headline: "All clear: no request is in flight.",
		Advice:   fmt.Sprintf("The upstream is up, and known to have %s.", words.Count(r.Shapes, "shape")),
	}
	if inUse, _ := r.Load(); inUse > 0 {
		f.Headline = fmt.Sprintf("All clear: serving %s, with no queue.", requests(inUse+r.SharedPolls))
	}
	if a := r.LastMinute.Answers; a.Failed > 0 {
		f.Advice += fmt.Sprintf(" In the last minute %s of %s failed.", words.Number(a.Failed), requests(max(a.Total(), a.Failed)))
	}
	return f
}
